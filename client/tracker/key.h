/*
 * The values that tie a begin to its end, packed so that equal values are equal bytes. An integer's
 * width does not count, nor whether its type has a sign.
 */
#pragma once

#include "common/base/bytes.h"

#define TR_MAX_KEY_SIZE 1024

/* Start with `size` and `too_long` at 0. */
struct tr_key {
	size_t size;
	bool too_long; /* a value was left out */
	uint8_t bytes[TR_MAX_KEY_SIZE];
};

void tr_key_add_unsigned(struct tr_key *key, uint64_t value);
void tr_key_add_signed(struct tr_key *key, int64_t value);
void tr_key_add_text(struct tr_key *key, const char *text);

static inline struct tr_bytes tr_key_bytes(const struct tr_key *key)
{
	return (struct tr_bytes){ key->bytes, key->size };
}

struct tr_key_value {
	const char *text; /* borrowed from the key, or NULL for an integer */
	bool negative;
	uint64_t magnitude;
};

/* Takes the next value from a cursor over a key's bytes. */
struct tr_key_value tr_key_take(struct tr_cursor *cursor);
