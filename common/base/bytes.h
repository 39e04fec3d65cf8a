/* Borrowed bytes, and a cursor that reads them without ever passing their end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tr_bytes {
	const uint8_t *data;
	size_t size;
};

/* The first overrun sticks and later reads give zeros, so a decoder checks once, at its end. */
struct tr_cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct tr_cursor tr_cursor_over(struct tr_bytes bytes)
{
	return (struct tr_cursor){ .at = bytes.data, .left = bytes.size };
}

/* Exactly `size` bytes, or none. */
static inline struct tr_bytes tr_take(struct tr_cursor *cursor, uint64_t size)
{
	if (cursor->overrun || size > cursor->left) {
		cursor->overrun = true;
		return (struct tr_bytes){ 0 };
	}
	struct tr_bytes taken = { cursor->at, (size_t)size };
	if (size > 0)
		cursor->at += size;
	cursor->left -= size;
	return taken;
}

static inline uint64_t tr_take_big_endian(struct tr_cursor *cursor, size_t width)
{
	struct tr_bytes taken = tr_take(cursor, width);
	uint64_t value = 0;

	for (size_t i = 0; i < taken.size; i++)
		value = value << 8 | taken.data[i];
	return value;
}

static inline uint8_t tr_take_u8(struct tr_cursor *cursor)
{
	return (uint8_t)tr_take_big_endian(cursor, 1);
}

static inline uint32_t tr_take_u32(struct tr_cursor *cursor)
{
	return (uint32_t)tr_take_big_endian(cursor, 4);
}

static inline uint64_t tr_take_u64(struct tr_cursor *cursor)
{
	return tr_take_big_endian(cursor, 8);
}

/* Writes `width` bytes, and returns the place after them. */
static inline uint8_t *tr_store_big_endian(uint8_t *to, uint64_t value, size_t width)
{
	for (size_t i = 0; i < width; i++)
		to[i] = (uint8_t)(value >> (8 * (width - 1 - i)));
	return to + width;
}
