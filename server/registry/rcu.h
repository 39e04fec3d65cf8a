/*
 * RCU and its hash tables. Everything goes through here, because ThreadSanitizer cannot see
 * liburcu's ordering and has to be told about it.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <urcu/urcu-memb.h>

#include <urcu/rculfhash.h>

/* Each thread that uses a table calls these first and last. */
void tr_rcu_thread_begin(void);
void tr_rcu_thread_end(void);

void tr_rcu_read_lock(void);
void tr_rcu_read_unlock(void);

struct tr_rcu_head {
	struct rcu_head head;
	void (*release)(void *object);
	void *object;
};

/* Calls `release` on RCU's own thread, once no reader can still see the object. */
void tr_rcu_defer(struct tr_rcu_head *head, void (*release)(void *object), void *object);

/* Before exit, off the loops: waits for what was deferred, and for what that defers in turn. */
void tr_rcu_drain(void);

/* Takes a reference to an object found under the read lock, unless its last one has gone. */
bool tr_rcu_try_get(atomic_uint *references);

struct tr_table;

struct tr_table *tr_table_new(void);

/* Unlinks whatever is left, and frees the table. Never under the read lock, nor on a loop. */
void tr_table_free(struct tr_table *table);

/* These two take the read lock themselves, and adding must be done without it. */
void tr_table_add(struct tr_table *table, uint64_t hash, struct cds_lfht_node *node);
void tr_table_remove(struct tr_table *table, struct cds_lfht_node *node);

/* The results of these are valid only until the caller's read lock ends. */
struct cds_lfht_node *tr_table_find(struct tr_table *table, uint64_t hash, cds_lfht_match_fct match,
				    const void *key);
struct cds_lfht_node *tr_table_first(struct tr_table *table, struct cds_lfht_iter *position);
struct cds_lfht_node *tr_table_next(struct tr_table *table, struct cds_lfht_iter *position);
