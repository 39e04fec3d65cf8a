/* Serves LTTng's live viewer protocol on sockets. */
#pragma once

#include "common/io/loop.h"

#define TR_LIVE_PORT 5344

/*
 * Takes over the descriptor, and shows viewers an empty list until the loop stops. Call it before
 * the loop runs. `lttng create --live` starts a relay of its own unless this port answers.
 */
void tr_live_serve_empty(struct tr_loop *loop, int listening_fd);
