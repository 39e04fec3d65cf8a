#include "client/export/lanes.h"

#include "common/base/memory.h"

#define LANES_PER_KIND 4096
#define MAX_TAKEN 32768
#define MAX_KINDS 4096
#define WORD_BITS 64

struct kind {
	uint64_t taken[LANES_PER_KIND / WORD_BITS];
};

struct holder {
	struct kind *kind;
	unsigned lane;
};

static struct holder *take_lowest(struct kind *kind)
{
	for (unsigned i = 0; i < TR_COUNT(kind->taken); i++) {
		if (kind->taken[i] == UINT64_MAX)
			continue;
		unsigned bit = (unsigned)__builtin_ctzll(~kind->taken[i]);
		struct holder *holder = tr_new(struct holder);
		kind->taken[i] |= UINT64_C(1) << bit;
		*holder = (struct holder){ kind, i * WORD_BITS + bit };
		return holder;
	}
	return NULL;
}

bool tr_lanes_take(struct tr_lanes *lanes, uint64_t kind_key, uint64_t key, unsigned *lane)
{
	struct holder *holder = tr_map_get(&lanes->taken, key);
	struct kind *kind = tr_map_get(&lanes->kinds, kind_key);

	if (!kind && lanes->kinds.count < MAX_KINDS) {
		kind = tr_new(struct kind);
		tr_map_set(&lanes->kinds, kind_key, kind);
	}
	if (!holder && kind && lanes->taken.count < MAX_TAKEN)
		holder = take_lowest(kind);
	if (!holder)
		return false;
	tr_map_set(&lanes->taken, key, holder);
	*lane = holder->lane;
	return true;
}

bool tr_lanes_leave(struct tr_lanes *lanes, uint64_t key, unsigned *lane)
{
	struct holder *holder = tr_map_remove(&lanes->taken, key);

	if (!holder)
		return false;
	*lane = holder->lane;
	holder->kind->taken[*lane / WORD_BITS] &= ~(UINT64_C(1) << *lane % WORD_BITS);
	free(holder);
	return true;
}

static void free_all(struct tr_map *map)
{
	void *value = NULL;

	tr_map_for_each(value, map)
		free(value);
	tr_map_free(map);
}

void tr_lanes_free(struct tr_lanes *lanes)
{
	free_all(&lanes->taken);
	free_all(&lanes->kinds);
}
