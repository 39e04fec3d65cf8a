/* The clock, its events, and the simulated processes that run in them, all on one thread. */
#pragma once

#include "common/base/map.h"
#include "common/base/memory.h"
#include "common/io/loop.h"

#define SIM_EPOCH UINT64_C(1700000000) /* the Unix time at which every run begins */

struct sim_disk;
struct sim_process;

/* Its owner sets the first three fields, and zeroes the rest. */
struct sim_event {
	struct sim_process *process; /* that it runs in and dies with, or NULL */
	tr_callback *run;
	void *context;
	uint64_t due;
	bool pending;
	struct cds_list_head link;
};

/* The kinds of system call, as bits. */
enum sim_call {
	SIM_CALL_OTHER = 1,
	SIM_CALL_WRITE = 2,
	SIM_CALL_SYNC = 4,
	SIM_CALL_NAMING = 8, /* makes, moves or removes a directory entry */
	SIM_CALL_ANY = 15,
};

/* Runs just before a process's system call number `countdown` among those of `calls`. */
struct sim_trap {
	unsigned calls;
	uint64_t countdown;
	tr_callback *run;
	void *context;
};

struct sim_process {
	const char *name;
	struct sim_disk *disk;
	bool (*begin)(void); /* if it fails, it is tried again later */
	void (*end)(void);   /* once its loop has stopped */
	struct tr_loop *loop;
	bool alive;
	bool stopping;
	uint64_t life; /* rises with each start and each end */
	uint64_t frozen_until;
	uint64_t slowest_job_ms;
	uint64_t downtime_ms; /* between its next end and its restart, or 0 to stay down */
	struct sim_trap trap;
	struct sim_event restart;
	size_t pending_events;
	struct tr_map memory;
};

extern uint64_t sim_now; /* in milliseconds */
extern struct sim_process *sim_running;

/* Moves the event if it is pending already. Those that are due together run in this order. */
void sim_schedule(struct sim_event *event, uint64_t delay_ms);
void sim_cancel(struct sim_event *event);

/* Runs the next event, unless none is due by `deadline`. */
bool sim_step(uint64_t deadline);

/* Drops all events, and sets the clock back. */
void sim_reset_clock(void);

/* From outside any process: runs a function in one. Returns early if that gets killed. */
void sim_call(struct sim_process *process, tr_callback *run, void *context);

void sim_start(struct sim_process *process);

/* As SIGTERM. When the process ends, it must have released all memory and descriptors. */
void sim_stop(struct sim_process *process);

/* As SIGKILL. Does not return to a process that kills itself. */
void sim_kill(struct sim_process *process, bool by_power_loss);

/* Each simulated system call begins with this. */
void sim_enter_call(enum sim_call call);
