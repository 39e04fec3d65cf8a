/* The run's one source of chance. It also stands in for common/base/random.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void sim_dice_seed(uint64_t seed);

/* From 0 to `limit` - 1. */
uint64_t sim_below(uint64_t limit);
uint64_t sim_between(uint64_t least, uint64_t most);
bool sim_one_in(uint64_t chances);

/* From 1 to `most`, with each order of magnitude as likely as any other. */
uint64_t sim_up_to(uint64_t most);
