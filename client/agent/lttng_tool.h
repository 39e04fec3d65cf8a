/* What the agent asks of the `lttng` command. Each callback runs exactly once, on a later turn. */
#pragma once

#include "client/agent/recorder.h"
#include "common/io/loop.h"

struct tr_lttng_session {
	char *name;
	bool takes_snapshots;
};

struct tr_lttng_sessions {
	struct tr_lttng_session *items;
	size_t count;
};

/* Takes over the sessions, of which there are none after a failure. */
typedef void tr_lttng_list_callback(void *context, struct tr_lttng_sessions sessions,
				    const struct tr_error *failure);

void tr_lttng_list(struct tr_loop *loop, tr_lttng_list_callback *callback, void *context);

/* Refuses a session whose snapshots go to a folder on this host. Both names are copied. */
void tr_lttng_record(struct tr_loop *loop, const char *session, const char *snapshot_name,
		     tr_recorded_callback *done, void *waiter);

/* From what `lttng --mi=xml list` prints. */
struct tr_lttng_sessions tr_lttng_sessions_parse(const char *xml);
void tr_lttng_sessions_free(struct tr_lttng_sessions *sessions);
