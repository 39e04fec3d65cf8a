/* inotify on an event loop. */
#pragma once

#include "common/base/error.h"
#include "common/io/loop.h"

#include <sys/inotify.h>

struct tr_file_events;

/* `name` is empty unless the watch is on a folder. With IN_Q_OVERFLOW, `watch` is -1. */
typedef void tr_file_event_callback(void *context, int watch, uint32_t mask, const char *name);

/* Returns NULL on failure. It keeps its loop alive until it is freed, which no callback may do. */
struct tr_file_events *tr_file_events_new(struct tr_loop *loop, tr_file_event_callback *on_event,
					  void *context, struct tr_error *err);

/* Accepts NULL. */
void tr_file_events_free(struct tr_file_events *events);

/* Returns the watch's number, or -1. */
int tr_file_events_watch(struct tr_file_events *events, const char *path, uint32_t mask,
			 struct tr_error *err);
void tr_file_events_unwatch(struct tr_file_events *events, int watch);

/* Calls back now for what has happened so far, rather than on the loop's next turn. */
void tr_file_events_dispatch(struct tr_file_events *events);
