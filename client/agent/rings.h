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
