/* The agent's side of libtracerelay: it finds rings in a folder, and makes each a session. */
#pragma once

#include "client/agent/agent.h"
#include "common/base/budget.h"

struct tr_rings;

/*
 * Before the loop runs, and after tr_outboxes_restore(). Returns NULL if the folder cannot be
 * watched. Rings are served until the loop stops.
 */
struct tr_rings *tr_rings_start(struct tr_agent *agent, const char *folder,
				struct tr_budget *memory, struct tr_error *err);

/* After the loop has ended. Accepts NULL. */
void tr_rings_free(struct tr_rings *rings);

/* `failure` is NULL once the whole snapshot, named `snapshot_name`, is in a closed outbox. */
typedef void tr_snapshot_callback(void *context, const char *snapshot_name,
				  const struct tr_error *failure);

/*
 * Dumps the newest flight recorder with exactly this session name. Returns false if there is none,
 * or `rings` is NULL. Otherwise `done` runs once, on a later turn: within 30 s, or at the stop.
 */
bool tr_rings_snapshot(struct tr_rings *rings, const char *session, tr_snapshot_callback *done,
		       void *context);
