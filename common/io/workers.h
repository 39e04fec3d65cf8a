/*
 * Threads for work that may wait for a disk. libuv's own pool is too small to share with syncs,
 * and its threads cannot be registered with RCU.
 */
#pragma once

#include "common/io/loop.h"

struct tr_workers;

/* Its owner sets the first three fields, and keeps it in place until `done` has run. */
struct tr_job {
	tr_callback *work; /* on a worker */
	tr_callback *done; /* then on the loop that submitted it */
	void *context;
	struct tr_loop *loop;
	struct tr_task task;
	struct cds_list_head link;
};

/* What each thread calls first and last. Either may be NULL. */
struct tr_thread_hooks {
	void (*begin)(void);
	void (*end)(void);
};

struct tr_workers *tr_workers_new(size_t count, struct tr_thread_hooks hooks);

/* After the loops have ended. */
void tr_workers_free(struct tr_workers *workers);

/* Jobs finish in any order, so an owner that needs order keeps one in flight. */
void tr_workers_submit(struct tr_workers *workers, struct tr_loop *loop, struct tr_job *job);
