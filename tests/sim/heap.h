/* Notes whose each allocation is, so that a killed process's can be freed, and leaks found. */
#pragma once

#include "tests/sim/process.h"

/* The process that gets what is allocated now, or NULL for the simulator itself. */
extern struct sim_process *sim_heap_owner;

static inline struct sim_process *sim_heap_disown(void)
{
	struct sim_process *owner = sim_heap_owner;

	sim_heap_owner = NULL;
	return owner;
}

static inline void sim_heap_restore(struct sim_process *const *owner)
{
	sim_heap_owner = *owner;
}

/* What the rest of the block allocates outlives the process that called it. */
#define SIM_OUTSIDE_PROCESS                                                             \
	struct sim_process *owner_ __attribute__((cleanup(sim_heap_restore), unused)) = \
		sim_heap_disown()

void sim_heap_free_all(struct sim_process *process);
