#include "common/base/random.h"

#include "common/base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

static pthread_once_t seed_once = PTHREAD_ONCE_INIT;
static uint64_t seed;

void tr_random(void *to, size_t size)
{
	for (size_t filled = 0; filled < size;) {
		ssize_t got = getrandom((uint8_t *)to + filled, size - filled, 0);
		if (got < 0 && errno != EINTR) {
			tr_log_error("the kernel gives no random bytes; allow the getrandom system "
				     "call");
			abort();
		}
		if (got > 0)
			filled += (size_t)got;
	}
}

uint64_t tr_random_u64(void)
{
	uint64_t value = 0;

	tr_random(&value, sizeof(value));
	return value;
}

static void choose_seed(void)
{
	seed = tr_random_u64();
}

uint64_t tr_hash(const void *data, size_t size)
{
	pthread_once(&seed_once, choose_seed);
	return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t tr_hash_u64(uint64_t value)
{
	return tr_hash(&value, sizeof(value));
}

uint64_t tr_hash_text(const char *text)
{
	return tr_hash(text, strlen(text));
}
