/* Stands in for server/registry/rcu.h, without threads. Grace periods are as short as can be. */
#include "server/registry/rcu.h"

#include "common/base/memory.h"

struct tr_table {
	struct cds_lfht_node head;
};

static unsigned readers;
static struct tr_rcu_head **deferred;
static size_t deferred_count;

void tr_rcu_read_lock(void)
{
	readers++;
}

void tr_rcu_read_unlock(void)
{
	if (--readers == 0)
		tr_rcu_drain();
}

void tr_rcu_defer(struct tr_rcu_head *head, void (*release)(void *object), void *object)
{
	head->release = release;
	head->object = object;
	if (readers == 0)
		release(object);
	else
		TR_APPEND(deferred, deferred_count, head);
}

void tr_rcu_drain(void)
{
	while (deferred_count > 0) {
		struct tr_rcu_head *head = deferred[--deferred_count];
		head->release(head->object);
	}
	free(deferred);
	deferred = NULL;
}

bool tr_rcu_try_get(atomic_uint *references)
{
	return *references > 0 && ++*references > 0;
}

struct tr_table *tr_table_new(void)
{
	return tr_new(struct tr_table);
}

void tr_table_free(struct tr_table *table)
{
	free(table);
}

void tr_table_add(struct tr_table *table, uint64_t hash, struct cds_lfht_node *node)
{
	*node = (struct cds_lfht_node){ table->head.next, (unsigned long)hash };
	table->head.next = node;
}

void tr_table_remove(struct tr_table *table, struct cds_lfht_node *node)
{
	struct cds_lfht_node *before = &table->head;

	while (before->next && before->next != node)
		before = before->next;
	if (before->next)
		before->next = node->next;
}

struct cds_lfht_node *tr_table_find(struct tr_table *table, uint64_t hash, cds_lfht_match_fct match,
				    const void *key)
{
	struct cds_lfht_node *node = table->head.next;

	while (node && (node->reverse_hash != (unsigned long)hash || !match(node, key)))
		node = node->next;
	return node;
}

struct cds_lfht_node *tr_table_first(struct tr_table *table, struct cds_lfht_iter *position)
{
	return position->node = table->head.next;
}

struct cds_lfht_node *tr_table_next(struct tr_table *table, struct cds_lfht_iter *position)
{
	(void)table;
	return position->node = position->node->next;
}
