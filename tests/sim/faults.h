/* What goes wrong in a run, and when. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Plans some faults for about the next `duration_ms`, of the kinds that the sessions should
 * survive. */
void sim_faults_plan(uint64_t duration_ms);

/* Whether all have begun, and the disks work again. One may still wait for a system call. */
bool sim_faults_are_over(void);

/* Prints how often each kind has struck in all the runs so far. */
void sim_faults_print_counts(void);
