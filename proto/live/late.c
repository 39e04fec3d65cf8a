/*
 * LTTng makes such packets in two ways. It begins a stream's first packet when it makes the buffer,
 * some time before it tells the relay of the stream; no event is that early. And a thread can be
 * preempted between reading the clock and reserving its event, while beacons say that the stream is
 * idle. That event begins the next packet. It was written after the beacons, and any other thread
 * reads the clock again, so it alone needs the later time.
 */
#include "proto/live/late.h"

/* The two times follow the magic number, UUID and class, and since 2.8 the instance. */
#define FIRST_TIMES_OFFSET 24
#define LAST_TIMES_OFFSET 32

/* From those to the first event's time, which depends on version, word size and alignment. */
#define NEAREST_EVENT_TIME 40
#define FARTHEST_EVENT_TIME 64

#define COMPACT_ID_BITS 5

struct head {
	uint8_t *bytes;
	size_t size;
	bool big_endian;
};

/* The `bits` of a word of `width` bytes that lie above its lowest `shift`. */
struct field {
	size_t width;
	unsigned bits;
	unsigned shift;
};

static const struct field WHOLE = { 8, 64, 0 };

static size_t place_of(const struct head *head, struct field field, size_t byte)
{
	return head->big_endian ? field.width - 1 - byte : byte;
}

/* Returns whether the field held the low bits of `old`. If so, it now has those of `time`. */
static bool replace(const struct head *head, size_t offset, struct field field, uint64_t old,
		    uint64_t time)
{
	uint64_t mask = UINT64_MAX >> (64 - field.bits) << field.shift;
	uint64_t word = 0;

	if (offset + field.width > head->size)
		return false;
	for (size_t i = 0; i < field.width; i++)
		word |= (uint64_t)head->bytes[offset + place_of(head, field, i)] << 8 * i;
	if ((word & mask) != (old << field.shift & mask))
		return false;
	word = (word & ~mask) | (time << field.shift & mask);
	for (size_t i = 0; i < field.width; i++)
		head->bytes[offset + place_of(head, field, i)] = (uint8_t)(word >> 8 * i);
	return true;
}

/* An event's header is extended, large or compact. */
static void raise_first_event(const struct head *head, size_t times, uint64_t begin, uint64_t floor)
{
	const struct field forms[] = {
		WHOLE,
		{ 4, 32, 0 },
		{ 4, 32 - COMPACT_ID_BITS, head->big_endian ? 0 : COMPACT_ID_BITS },
	};

	for (size_t at = times + NEAREST_EVENT_TIME; at <= times + FARTHEST_EVENT_TIME; at++)
		for (size_t i = 0; i < TR_COUNT(forms); i++)
			if (replace(head, at, forms[i], begin, floor))
				return;
}

void tr_live_raise_times(uint8_t *head, size_t size, const struct tr_index_entry *index,
			 uint64_t floor)
{
	const struct head copy = { head, TR_MIN(size, index->content_bits / 8),
				   size >= 2 && head[0] == 0xc1 && head[1] == 0xfc };

	for (size_t at = FIRST_TIMES_OFFSET; at <= LAST_TIMES_OFFSET; at += WHOLE.width) {
		if (replace(&copy, at, WHOLE, index->begin_time, index->begin_time) &&
		    replace(&copy, at + WHOLE.width, WHOLE, index->end_time,
			    TR_MAX(index->end_time, floor))) {
			replace(&copy, at, WHOLE, index->begin_time, floor);
			raise_first_event(&copy, at, index->begin_time, floor);
			return;
		}
	}
}
