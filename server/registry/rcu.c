#include "server/registry/rcu.h"

#include "common/base/log.h"
#include "common/base/memory.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(address) __tsan_release(address)
#define HAPPENS_AFTER(address) __tsan_acquire(address)
#else
#define HAPPENS_BEFORE(address) ((void)(address))
#define HAPPENS_AFTER(address) ((void)(address))
#endif

#define FIRST_BUCKETS 4
#define DEFERRAL_DEPTH 2 /* a session's release defers that of its catalog */

static char grace_period;

void tr_rcu_thread_begin(void)
{
	urcu_memb_register_thread();
}

void tr_rcu_thread_end(void)
{
	urcu_memb_unregister_thread();
}

void tr_rcu_read_lock(void)
{
	urcu_memb_read_lock();
}

void tr_rcu_read_unlock(void)
{
	HAPPENS_BEFORE(&grace_period);
	urcu_memb_read_unlock();
}

static void run_deferred(struct rcu_head *raw)
{
	struct tr_rcu_head *head = TR_CONTAINER_OF(raw, struct tr_rcu_head, head);

	HAPPENS_AFTER(&grace_period);
	head->release(head->object);
	HAPPENS_BEFORE(&grace_period);
}

void tr_rcu_defer(struct tr_rcu_head *head, void (*release)(void *object), void *object)
{
	head->release = release;
	head->object = object;
	HAPPENS_BEFORE(&grace_period);
	urcu_memb_call_rcu(&head->head, run_deferred);
}

void tr_rcu_drain(void)
{
	for (int i = 0; i < DEFERRAL_DEPTH; i++)
		urcu_memb_barrier();
	HAPPENS_AFTER(&grace_period);
}

bool tr_rcu_try_get(atomic_uint *references)
{
	unsigned count = atomic_load(references);

	while (count > 0 && !atomic_compare_exchange_weak(references, &count, count + 1))
		continue;
	return count > 0;
}

/* Without accounting, a table doubles for every long chain, far beyond what it holds. */
struct cds_lfht *tr_table_new(void)
{
	struct cds_lfht *table = cds_lfht_new_flavor(FIRST_BUCKETS, FIRST_BUCKETS, 0,
						     CDS_LFHT_AUTO_RESIZE | CDS_LFHT_ACCOUNTING,
						     &urcu_memb_flavor, NULL);

	if (!table) {
		tr_log_error("out of memory");
		abort();
	}
	return table;
}

void tr_table_free(struct cds_lfht *table)
{
	struct cds_lfht_iter position;

	tr_rcu_read_lock();
	for (struct cds_lfht_node *node = tr_table_first(table, &position); node;
	     node = tr_table_next(table, &position))
		cds_lfht_del(table, node);
	tr_rcu_read_unlock();
	cds_lfht_destroy(table, NULL);
}

void tr_table_add(struct cds_lfht *table, uint64_t hash, struct cds_lfht_node *node)
{
	cds_lfht_node_init(node);
	HAPPENS_BEFORE(node);
	tr_rcu_read_lock();
	cds_lfht_add(table, (unsigned long)hash, node);
	tr_rcu_read_unlock();
}

void tr_table_remove(struct cds_lfht *table, struct cds_lfht_node *node)
{
	tr_rcu_read_lock();
	cds_lfht_del(table, node);
	tr_rcu_read_unlock();
}

struct search {
	cds_lfht_match_fct match;
	const void *key;
};

static int match_published(struct cds_lfht_node *node, const void *context)
{
	const struct search *search = context;

	HAPPENS_AFTER(node);
	return search->match(node, search->key);
}

static struct cds_lfht_node *node_at(struct cds_lfht_iter *position)
{
	struct cds_lfht_node *node = cds_lfht_iter_get_node(position);

	if (node)
		HAPPENS_AFTER(node);
	return node;
}

struct cds_lfht_node *tr_table_find(struct cds_lfht *table, uint64_t hash, cds_lfht_match_fct match,
				    const void *key)
{
	struct search search = { match, key };
	struct cds_lfht_iter position;

	cds_lfht_lookup(table, (unsigned long)hash, match_published, &search, &position);
	return node_at(&position);
}

struct cds_lfht_node *tr_table_first(struct cds_lfht *table, struct cds_lfht_iter *position)
{
	cds_lfht_first(table, position);
	return node_at(position);
}

struct cds_lfht_node *tr_table_next(struct cds_lfht *table, struct cds_lfht_iter *position)
{
	cds_lfht_next(table, position);
	return node_at(position);
}
