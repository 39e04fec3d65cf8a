/*
 * One of our own commands, run as a child process. Whatever a trace does to it, such as making
 * libbabeltrace2 abort, the dashboard only sees it end.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

struct tr_child;

enum tr_child_state {
	TR_CHILD_RUNNING,
	TR_CHILD_SUCCEEDED,
	TR_CHILD_FAILED,
	TR_CHILD_UNWANTED, /* the browser has left, or the dashboard is stopping */
};

/*
 * Runs this program again with `argv`. `browser` is the socket of whoever wants the output.
 * Returns NULL on failure. The child dies with the calling thread.
 */
struct tr_child *tr_child_start(char *const *argv, int browser, struct tr_error *err);

/*
 * Waits until the child has written or ended, and appends at most 64 KiB to each buffer. A child
 * that ends badly without a word, as on a signal, has the reason added to `messages`.
 */
enum tr_child_state tr_child_read(struct tr_child *child, struct tr_buffer *output,
				  struct tr_buffer *messages);

/* Ends the child if it still runs. Accepts NULL. */
void tr_child_free(struct tr_child *child);
