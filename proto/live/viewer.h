/* The relay's side of one live viewer's connection. Requests go in and replies come out. */
#pragma once

#include "common/base/buffer.h"
#include "proto/live/source.h"

#define TR_LIVE_MAX_ATTACHMENTS 64 /* sessions on one connection */

struct tr_live_viewer;

enum tr_live_step {
	TR_LIVE_STEP_REPLIED, /* send the output, which may be part of a reply, and step again */
	TR_LIVE_STEP_NEED_INPUT,
	TR_LIVE_STEP_NEED_SOURCE,
	TR_LIVE_STEP_HELD, /* step again on news from the source, on input, or without `may_hold` */
	TR_LIVE_STEP_FAILED,
};

/* `err` tells why a step failed. The source shares it, and it must outlive the viewer. */
struct tr_live_viewer *tr_live_viewer_new(const struct tr_live_source *source, void *context,
					  struct tr_error *err);

/* Detaches all its feeds. */
void tr_live_viewer_free(struct tr_live_viewer *viewer);

bool tr_live_viewer_has_greeted(const struct tr_live_viewer *viewer);

/*
 * Works on the first request of `in`, and consumes it once it is answered. Adds about
 * TR_LIVE_PIECE_SIZE to `out` at most, unless the reply is a list of sessions or metadata.
 * With `may_hold`, an idle stream's reply waits for news, which spares the viewer its sleep.
 */
enum tr_live_step tr_live_viewer_step(struct tr_live_viewer *viewer, struct tr_buffer *in,
				      struct tr_buffer *out, bool may_hold) TR_MUST_CHECK;
