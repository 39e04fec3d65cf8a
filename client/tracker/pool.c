#include "client/tracker/pool.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/random.h"

#include <string.h>
#include <sys/mman.h>

#define FIRST_CAPACITY 4096
#define PLACES_PER_RUN 8192 /* whole pages, even of 64 KiB */

_Static_assert(sizeof(struct tr_place) <= 88, "a million places must stay well under 128 MiB");

static uint32_t hash_of(const struct tr_key *key)
{
	return key->hash ? key->hash : (uint32_t)tr_hash(key->bytes, key->size - key->shown_size);
}

/* An odd factor gives each lane another hash for the same key, so places need not name theirs. */
struct tr_lookup tr_pool_lookup(uint32_t lane, const struct tr_key *key)
{
	return (struct tr_lookup){ { key->bytes, key->size - key->shown_size },
				   key->size,
				   hash_of(key) + lane * 0x9e3779b1U };
}

static size_t size_of_places(uint32_t capacity)
{
	return ((size_t)capacity + 1) * sizeof(struct tr_place);
}

static size_t size_of_slots(uint32_t capacity)
{
	return 2 * (size_t)capacity * sizeof(struct tr_slot);
}

/* Zeroed, or NULL. Unlike the heap's memory, it surely grows without a second copy. */
static void *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* One call is cheaper than a fault for each page. Kernels before 5.14 refuse it, and then fault. */
static void populate(void *pages, size_t size)
{
#ifdef MADV_POPULATE_WRITE
	madvise(pages, size, MADV_POPULATE_WRITE);
#else
	(void)pages;
	(void)size;
#endif
}

void tr_pool_init(struct tr_pool *pool, uint32_t maximum)
{
	*pool = (struct tr_pool){
		.places = map(size_of_places(FIRST_CAPACITY)),
		.slots = map(size_of_slots(FIRST_CAPACITY)),
		.slot_mask = 2 * FIRST_CAPACITY - 1,
		.capacity = FIRST_CAPACITY,
		.maximum = maximum,
	};
	if (!pool->places || !pool->slots) {
		tr_log_error("out of memory");
		abort();
	}
}

void tr_pool_free(struct tr_pool *pool)
{
	munmap(pool->places, size_of_places(pool->capacity));
	munmap(pool->slots, size_of_slots(pool->capacity));
}

static void move_slots(struct tr_pool *pool, struct tr_slot *slots, uint32_t mask)
{
	size_t size = ((size_t)mask + 1) * sizeof(*slots);

	madvise(slots, size, MADV_HUGEPAGE);
	populate(slots, size);
	for (const struct tr_slot *old = pool->slots; old <= pool->slots + pool->slot_mask; old++) {
		uint32_t at = old->hash & mask;

		if (!old->newest)
			continue;
		while (slots[at].newest)
			at = (at + 1) & mask;
		slots[at] = *old;
	}
	munmap(pool->slots, size_of_slots(pool->capacity));
	pool->slots = slots;
	pool->slot_mask = mask;
}

/* A trace decides how large this gets, so a lack of memory only makes the pool full. */
static bool grow(struct tr_pool *pool)
{
	uint32_t capacity = 2 * pool->capacity;
	bool addressable = (uint64_t)capacity * sizeof(struct tr_place) < SIZE_MAX / 2;
	struct tr_slot *slots = addressable ? map(size_of_slots(capacity)) : NULL;

	if (!slots)
		return false;
	void *places = mremap(pool->places, size_of_places(pool->capacity),
			      size_of_places(capacity), MREMAP_MAYMOVE);
	if (places == MAP_FAILED) {
		munmap(slots, size_of_slots(capacity));
		return false;
	}
	move_slots(pool, slots, 2 * capacity - 1);
	pool->places = places;
	pool->capacity = capacity;
	return true;
}

static uint32_t take_fresh_place(struct tr_pool *pool)
{
	uint32_t number = ++pool->touched;

	if (number % PLACES_PER_RUN == 0 && number < pool->capacity)
		populate(&pool->places[number], PLACES_PER_RUN * sizeof(struct tr_place));
	return number;
}

static uint32_t take_place(struct tr_pool *pool)
{
	uint32_t number = pool->first_free;

	if (number)
		pool->first_free = pool->places[number].more_key;
	else
		number = take_fresh_place(pool);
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

/* The key's slot, or the free one where it would go. */
static struct tr_slot *probe(const struct tr_pool *pool, const struct tr_lookup *lookup)
{
	for (uint32_t at = lookup->hash;; at++) {
		struct tr_slot *slot = &pool->slots[at & pool->slot_mask];

		if (!slot->newest || (slot->hash == lookup->hash &&
				      has_key(pool, &pool->places[slot->newest], lookup->key)))
			return slot;
	}
}

void tr_pool_prefetch(const struct tr_pool *pool, uint32_t lane, struct tr_key *key)
{
	key->hash = hash_of(key);
	__builtin_prefetch(&pool->slots[tr_pool_lookup(lane, key).hash & pool->slot_mask], 1);
}

uint32_t tr_pool_find(const struct tr_pool *pool, const struct tr_lookup *lookup)
{
	return probe(pool, lookup)->newest;
}

uint32_t tr_pool_add(struct tr_pool *pool, struct tr_queue *queue, const struct tr_lookup *lookup,
		     const struct tr_moment *moment)
{
	size_t size = lookup->stored_size;
	size_t needed = pool->taken + (size ? (size - 1) / TR_INLINE_KEY_SIZE : 0) + 1;

	if (needed > pool->maximum || (needed > pool->capacity && !grow(pool)))
		return 0;
	struct tr_slot *slot = probe(pool, lookup);
	uint32_t number = take_place(pool);
	struct tr_place *place = &pool->places[number];

	*place = (struct tr_place){ *moment, .older = queue->newest, .older_twin = slot->newest,
				    .hash = lookup->hash, .key_size = (uint16_t)size };
	store_key(pool, place, (struct tr_bytes){ lookup->key.data, size });
	if (slot->newest)
		pool->places[slot->newest].newer_twin = number;
	*slot = (struct tr_slot){ lookup->hash, number };
	*(queue->newest ? &pool->places[queue->newest].newer : &queue->oldest) = number;
	queue->newest = number;
	moment->witness->references++;
	return number;
}

/* Gives the slot to the older twin, or else frees it. */
static void leave_slot(struct tr_pool *pool, uint32_t number)
{
	struct tr_slot *slots = pool->slots;
	uint32_t mask = pool->slot_mask;
	uint32_t hole = pool->places[number].hash & mask;

	while (slots[hole].newest != number)
		hole = (hole + 1) & mask;
	slots[hole].newest = pool->places[number].older_twin;
	if (slots[hole].newest)
		return;
	/* Later slots of the run move up, so that no probe stops early at the hole. */
	for (uint32_t at = (hole + 1) & mask; slots[at].newest; at = (at + 1) & mask) {
		if (((at - slots[at].hash) & mask) >= ((at - hole) & mask)) {
			slots[hole] = slots[at];
			hole = at;
		}
	}
	slots[hole].newest = 0;
}

void tr_pool_remove(struct tr_pool *pool, struct tr_queue *queue, uint32_t number)
{
	struct tr_place *places = pool->places;
	const struct tr_place *place = &places[number];

	if (place->newer_twin)
		places[place->newer_twin].older_twin = place->older_twin;
	else
		leave_slot(pool, number);
	if (place->older_twin)
		places[place->older_twin].newer_twin = place->newer_twin;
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

void tr_pool_abandon(const struct tr_pool *pool, const struct tr_queue *queue)
{
	for (uint32_t number = queue->oldest; number; number = pool->places[number].newer)
		pool->places[number].moment.witness->references--;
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
