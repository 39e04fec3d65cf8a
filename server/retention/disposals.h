/* Sessions on their way out: from the verdict, past their writers, until their files are gone. */
#pragma once

#include "server/retention/tombstones.h"
#include "server/store/volume.h"

/* `failure` is NULL if the session is gone. */
typedef void tr_disposal_callback(void *context, const struct tr_error *failure);

/* For one thread at a time, which these calls block. Its owner sets up the first two fields. */
struct tr_disposals {
	struct tr_volume *volume;
	struct tr_tombstones tombstones;
	struct tr_disposal *items;
	size_t count;
	bool unsaved;
};

/* `why` is for the log, as in "for --max-age". With a callback, the session counts as removed. */
void tr_disposals_add(struct tr_disposals *disposals, struct tr_session *session, const char *why,
		      tr_disposal_callback *callback, void *context);

/* Deletes those that no longer have a writer, and tells the others' writers to let go. */
void tr_disposals_advance(struct tr_disposals *disposals);

/* What will soon be free. */
uint64_t tr_disposals_bytes(const struct tr_disposals *disposals);

void tr_disposals_release(struct tr_disposals *disposals);
