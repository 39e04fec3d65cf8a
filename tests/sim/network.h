/* TCP connections to one listener. It also stands in for common/io/dial.h. */
#pragma once

#include "tests/sim/process.h"

/* `accept` runs in `listener`, and takes over the descriptor. */
void sim_network_begin(struct sim_process *listener, void (*accept)(int fd), uint64_t latency_ms);
void sim_network_end(void);

/* These two hit each open connection or spare it, by chance. */
void sim_network_cut(void);
void sim_network_half_open(void); /* one end is reset, and the other hears nothing more */

/* For so long nothing arrives, and no connection can be made. */
void sim_network_freeze(uint64_t duration_ms);
