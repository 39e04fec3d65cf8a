/* What each session's source sent, what the agent made of it, and what was promised about it. */
#pragma once

#include "common/base/map.h"
#include "server/store/store.h"

#define SIM_MAX_SESSIONS 2
#define SIM_NOT_IN_SCRIPT SIZE_MAX

/* Whole records, each with the place of its last piece among some batches. */
struct sim_lines {
	struct sim_line {
		const struct tr_record *record;
		size_t script_index;
		struct tr_position last_piece;
	} * items;
	size_t count;
};

/* A session as the relay knows it: the original, or a successor. */
struct sim_leg {
	struct sim_session *session;
	struct tr_uuid id;
	struct sim_lines opening; /* a successor's preamble */
	uint64_t opening_batches;
	uint64_t first_batch; /* the agent's number for the one after those */
	uint64_t acknowledged_batch;
	bool acknowledged_end;
	bool erased;   /* by hand, since it was opened */
	bool found;    /* by the last audit */
	size_t stored; /* up to which spooled line, as it found */
};

struct sim_session {
	struct tr_records script;
	bool plain;
	bool sink_failed;
	bool was_erased;

	/* Counts of the script's records. A plain session has no batches, so these are all it has.
	 */
	size_t put;
	size_t applied;
	size_t must_keep;

	const void *spool;
	struct sim_lines spooled;
	size_t script_cursor;
	struct tr_map losses; /* by stream */
	struct tr_record **copies;
	size_t copy_count;
	struct sim_leg **legs;
	size_t leg_count;

	/* Counts of spooled lines. */
	size_t written;
	size_t synced;
	size_t acknowledged;
	bool undisturbed; /* its agent lived to deliver it */
};

struct sim_ledger {
	struct sim_session sessions[SIM_MAX_SESSIONS];
	size_t session_count;
	struct sim_session *opening; /* whose sink is being opened */
	bool spool_is_small;
};

extern struct sim_ledger sim_ledger;

void sim_ledger_clear(void);

struct sim_session *sim_session_named(const char *name);

/* NULL if no agent has used that id. */
struct sim_leg *sim_leg_of(const struct tr_uuid *id);

/* How many lines lie wholly before a position. */
size_t sim_lines_before(const struct sim_lines *lines, struct tr_position position);

/* The same among the session's spooled lines, for a position by the relay's numbers. */
size_t sim_leg_spooled_before(const struct sim_leg *leg, struct tr_position position);

void sim_leg_acknowledge(struct sim_leg *leg, uint64_t batch, bool ended);

/* The sink has said that the first `count` records of the script are safe. */
void sim_session_settle(struct sim_session *session, size_t count);
