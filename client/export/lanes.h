/*
 * Slices that are matched by a key may overlap, which one track cannot show. Each takes a lane that
 * is free among those of its kind, and each lane is a track.
 */
#pragma once

#include "common/base/map.h"

#include <stdbool.h>

/* All zeros has none. */
struct tr_lanes {
	struct tr_map kinds;
	struct tr_map taken; /* by key */
};

/* Finds the lane that the key holds, or gives it one. Returns false beyond the limits. */
bool tr_lanes_take(struct tr_lanes *lanes, uint64_t kind, uint64_t key, unsigned *lane);

/* Returns false if the key holds none. */
bool tr_lanes_leave(struct tr_lanes *lanes, uint64_t key, unsigned *lane);

void tr_lanes_free(struct tr_lanes *lanes);
