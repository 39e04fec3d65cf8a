/* A session in a few numbers, which are cheap to keep after its catalog has gone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tr_totals {
	/* What its data and metadata files hold now, so a ring or a clear lowers them. */
	uint64_t bytes;
	uint64_t packets;

	uint64_t gaps;
	uint64_t gap_packets;
	uint64_t gap_bytes;
	bool cut_short;
};
