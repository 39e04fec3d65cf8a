/* Randomness from the kernel, and hashes that a peer cannot steer into one bucket. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void tr_random(void *to, size_t size);
uint64_t tr_random_u64(void);

/* Seeded once per process: never store or send these. */
uint64_t tr_hash(const void *data, size_t size);
uint64_t tr_hash_u64(uint64_t value);
uint64_t tr_hash_text(const char *text);
