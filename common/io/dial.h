/* Connecting to a host by name, trying each of its addresses, without blocking the loop. */
#pragma once

#include "common/io/address.h"
#include "common/io/loop.h"

struct tr_dial;

/* Gets a connected, non-blocking descriptor, or -1 and an error. The dial is over either way. */
typedef void tr_dial_callback(void *context, int fd, const struct tr_error *err);

/* The callback runs on a later turn. Each address gets five seconds. */
struct tr_dial *tr_dial_start(struct tr_loop *loop, const struct tr_address *address,
			      tr_dial_callback *callback, void *context);

/* The callback will not run. Accepts NULL. */
void tr_dial_cancel(struct tr_dial *dial);
