#include "tests/sim/dice.h"

#include "common/base/memory.h"
#include "common/base/random.h"

#include <string.h>
#include <xxhash.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static uint64_t state;
static uint64_t hash_seed;

/* SplitMix64. */
static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

void sim_dice_seed(uint64_t seed)
{
	state = mix(seed);
	hash_seed = tr_random_u64();
}

uint64_t sim_below(uint64_t limit)
{
	return tr_random_u64() % limit;
}

uint64_t sim_between(uint64_t least, uint64_t most)
{
	return least + sim_below(most - least + 1);
}

bool sim_one_in(uint64_t chances)
{
	return sim_below(chances) == 0;
}

uint64_t sim_up_to(uint64_t most)
{
	uint64_t bits = 64 - (uint64_t)__builtin_clzll(most);

	return sim_between(1, most >> sim_below(bits));
}

uint64_t tr_random_u64(void)
{
	return mix(state += GOLDEN_RATIO);
}

void tr_random(void *to, size_t size)
{
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t value = tr_random_u64();
		memcpy((uint8_t *)to + done, &value, TR_MIN(sizeof(value), size - done));
	}
}

uint64_t tr_hash(const void *data, size_t size)
{
	return XXH3_64bits_withSeed(data, size, hash_seed);
}

uint64_t tr_hash_u64(uint64_t value)
{
	return mix(value ^ hash_seed);
}

uint64_t tr_hash_text(const char *text)
{
	return tr_hash(text, strlen(text));
}
