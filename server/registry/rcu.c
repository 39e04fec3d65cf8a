#include "server/registry/rcu.h"

#include "common/base/log.h"
#include "common/base/memory.h"

#include <pthread.h>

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

/*
 * We grow it ourselves. When liburcu 0.13 is left to, it now and then stops for good, and each
 * lookup among 65,536 streams then walks thousands of them.
 */
struct tr_table {
	struct cds_lfht *nodes;
	atomic_size_t count;
	atomic_size_t buckets;
	pthread_mutex_t growing;
};

struct tr_table *tr_table_new(void)
{
	struct tr_table *table = tr_new(struct tr_table);

	table->nodes =
		cds_lfht_new_flavor(FIRST_BUCKETS, FIRST_BUCKETS, 0, 0, &urcu_memb_flavor, NULL);
	if (!table->nodes) {
		tr_log_error("out of memory");
		abort();
	}
	atomic_init(&table->buckets, FIRST_BUCKETS);
	pthread_mutex_init(&table->growing, NULL);
	return table;
}

/* Growing waits for no reader. Others go on adding meanwhile. */
static void grow_if_full(struct tr_table *table)
{
	if (table->count <= table->buckets || pthread_mutex_trylock(&table->growing) != 0)
		return;
	while (table->count > table->buckets) {
		table->buckets *= 2;
		cds_lfht_resize(table->nodes, table->buckets);
	}
	pthread_mutex_unlock(&table->growing);
}

void tr_table_free(struct tr_table *table)
{
	struct cds_lfht_iter position;

	tr_rcu_read_lock();
	for (struct cds_lfht_node *node = tr_table_first(table, &position); node;
	     node = tr_table_next(table, &position))
		cds_lfht_del(table->nodes, node);
	tr_rcu_read_unlock();
	cds_lfht_destroy(table->nodes, NULL);
	pthread_mutex_destroy(&table->growing);
	free(table);
}

void tr_table_add(struct tr_table *table, uint64_t hash, struct cds_lfht_node *node)
{
	cds_lfht_node_init(node);
	HAPPENS_BEFORE(node);
	tr_rcu_read_lock();
	cds_lfht_add(table->nodes, (unsigned long)hash, node);
	tr_rcu_read_unlock();
	table->count++;
	grow_if_full(table);
}

void tr_table_remove(struct tr_table *table, struct cds_lfht_node *node)
{
	tr_rcu_read_lock();
	if (cds_lfht_del(table->nodes, node) == 0)
		table->count--;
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

struct cds_lfht_node *tr_table_find(struct tr_table *table, uint64_t hash, cds_lfht_match_fct match,
				    const void *key)
{
	struct search search = { match, key };
	struct cds_lfht_iter position;

	cds_lfht_lookup(table->nodes, (unsigned long)hash, match_published, &search, &position);
	return node_at(&position);
}

struct cds_lfht_node *tr_table_first(struct tr_table *table, struct cds_lfht_iter *position)
{
	cds_lfht_first(table->nodes, position);
	return node_at(position);
}

struct cds_lfht_node *tr_table_next(struct tr_table *table, struct cds_lfht_iter *position)
{
	cds_lfht_next(table->nodes, position);
	return node_at(position);
}
