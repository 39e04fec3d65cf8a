#include "client/tracker/pool.h"

#include "common/base/memory.h"
#include "common/base/random.h"

#include <string.h>

#define FIRST_CAPACITY 4096

_Static_assert(sizeof(struct tr_place) <= 88, "a million places must stay well under 128 MiB");

/* An odd factor gives each lane another hash for the same key, so places need not name theirs. */
struct tr_lookup tr_pool_lookup(uint32_t lane, const struct tr_key *key)
{
	size_t size = key->size - key->shown_size;

	return (struct tr_lookup){ { key->bytes, size },
				   key->size,
				   (uint32_t)tr_hash(key->bytes, size) + lane * 0x9e3779b1U };
}

void tr_pool_init(struct tr_pool *pool, uint32_t maximum)
{
	*pool = (struct tr_pool){
		.places = tr_alloc(FIRST_CAPACITY + 1, sizeof(struct tr_place)),
		.chains = tr_alloc(FIRST_CAPACITY, sizeof(uint32_t)),
		.chain_mask = FIRST_CAPACITY - 1,
		.capacity = FIRST_CAPACITY,
		.maximum = maximum,
	};
}

void tr_pool_free(struct tr_pool *pool)
{
	free(pool->places);
	free(pool->chains);
}

/* Deals a chain out to the two that replace it. Each keeps its order, newest first. */
static void split_chain(struct tr_pool *pool, uint32_t chain, uint32_t new_bit)
{
	uint32_t number = pool->chains[chain];
	uint32_t *links[2] = { &pool->chains[chain], &pool->chains[chain + new_bit] };
	uint32_t last[2] = { 0, 0 };

	while (number) {
		struct tr_place *place = &pool->places[number];
		bool half = place->hash & new_bit;

		*links[half] = number;
		links[half] = &place->next;
		place->before = last[half];
		last[half] = number;
		number = place->next;
	}
	*links[0] = *links[1] = 0;
}

/* A trace decides how large this gets, so a lack of memory only makes the pool full. */
static bool grow(struct tr_pool *pool)
{
	uint32_t half = pool->capacity;
	struct tr_place *places = reallocarray(pool->places, 2 * (size_t)half + 1, sizeof(*places));

	if (!places)
		return false;
	pool->places = places;
	uint32_t *chains = reallocarray(pool->chains, 2 * (size_t)half, sizeof(*chains));
	if (!chains)
		return false;
	pool->chains = chains;
	pool->capacity = 2 * half;
	pool->chain_mask = pool->capacity - 1;
	for (uint32_t chain = 0; chain < half; chain++)
		split_chain(pool, chain, half);
	return true;
}

static uint32_t take_place(struct tr_pool *pool)
{
	uint32_t number = pool->first_free;

	if (number)
		pool->first_free = pool->places[number].more_key;
	else
		number = ++pool->touched;
	pool->taken++;
	return number;
}

static void store_key(struct tr_pool *pool, struct tr_place *place, struct tr_bytes key)
{
	for (; key.size > TR_INLINE_KEY_SIZE; place = &pool->places[place->more_key]) {
		memcpy(place->key, key.data, TR_INLINE_KEY_SIZE);
		key.data += TR_INLINE_KEY_SIZE;
		key.size -= TR_INLINE_KEY_SIZE;
		place->more_key = take_place(pool);
	}
	memcpy(place->key, key.data, key.size);
	place->more_key = 0;
}

uint32_t tr_pool_add(struct tr_pool *pool, struct tr_queue *queue, const struct tr_lookup *lookup,
		     const struct tr_moment *moment)
{
	size_t size = lookup->stored_size;
	size_t needed = pool->taken + (size ? (size - 1) / TR_INLINE_KEY_SIZE : 0) + 1;

	if (needed > pool->maximum || (needed > pool->capacity && !grow(pool)))
		return 0;
	uint32_t number = take_place(pool);
	uint32_t *chain = &pool->chains[lookup->hash & pool->chain_mask];
	struct tr_place *place = &pool->places[number];

	*place = (struct tr_place){ *moment, .older = queue->newest, .next = *chain,
				    .hash = lookup->hash, .key_size = (uint16_t)size };
	store_key(pool, place, (struct tr_bytes){ lookup->key.data, size });
	if (*chain)
		pool->places[*chain].before = number;
	*chain = number;
	*(queue->newest ? &pool->places[queue->newest].newer : &queue->oldest) = number;
	queue->newest = number;
	moment->witness->references++;
	return number;
}

/* A rule's keys all have as many values, so none is the start of another. */
static bool has_key(const struct tr_pool *pool, const struct tr_place *place, struct tr_bytes key)
{
	if (place->key_size < key.size)
		return false;
	for (; key.size > TR_INLINE_KEY_SIZE; place = &pool->places[place->more_key]) {
		if (memcmp(place->key, key.data, TR_INLINE_KEY_SIZE) != 0)
			return false;
		key.data += TR_INLINE_KEY_SIZE;
		key.size -= TR_INLINE_KEY_SIZE;
	}
	return memcmp(place->key, key.data, key.size) == 0;
}

uint32_t tr_pool_find(const struct tr_pool *pool, const struct tr_lookup *lookup)
{
	uint32_t number = pool->chains[lookup->hash & pool->chain_mask];

	for (; number; number = pool->places[number].next)
		if (pool->places[number].hash == lookup->hash &&
		    has_key(pool, &pool->places[number], lookup->key))
			break;
	return number;
}

void tr_pool_remove(struct tr_pool *pool, struct tr_queue *queue, uint32_t number)
{
	struct tr_place *places = pool->places;
	const struct tr_place *place = &places[number];
	uint32_t *chain = &pool->chains[place->hash & pool->chain_mask];

	*(place->before ? &places[place->before].next : chain) = place->next;
	if (place->next)
		places[place->next].before = place->before;
	*(place->older ? &places[place->older].newer : &queue->oldest) = place->newer;
	*(place->newer ? &places[place->newer].older : &queue->newest) = place->older;
	place->moment.witness->references--;
	while (number) {
		uint32_t more = places[number].more_key;

		places[number].more_key = pool->first_free;
		pool->first_free = number;
		pool->taken--;
		number = more;
	}
}

void tr_pool_read_key(const struct tr_pool *pool, uint32_t number, struct tr_key *key)
{
	tr_key_clear(key);
	key->size = pool->places[number].key_size;
	for (size_t at = 0; at < key->size; at += TR_INLINE_KEY_SIZE) {
		memcpy(key->bytes + at, pool->places[number].key,
		       TR_MIN(key->size - at, TR_INLINE_KEY_SIZE));
		number = pool->places[number].more_key;
	}
}
