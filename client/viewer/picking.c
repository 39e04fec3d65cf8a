/* Which of the sessions that match a reader's patterns it reads, and from where. */
#include "client/viewer/decoder.h"
#include "client/viewer/remote_state.h"
#include "common/base/log.h"

#include <errno.h>
#include <string.h>

static bool is_snapshot(const Tracerelay__ListedSession *session)
{
	return *session->snapshot_name;
}

/* Without beacons, one quiet stream would hold back all the others. */
static bool cannot_be_followed(const Tracerelay__ListedSession *session)
{
	return tr_listed_is_running(session) && session->live_period_us == 0;
}

static bool is_seen(const struct tr_remote *remote, const Tracerelay__ListedSession *session)
{
	return tr_map_get(&remote->seen, tr_listed_hash(session)) != NULL;
}

static void mark_seen(struct tr_remote *remote, const Tracerelay__ListedSession *session)
{
	tr_map_set(&remote->seen, tr_listed_hash(session), remote);
}

static bool pick(struct tr_remote *remote, const Tracerelay__ListedSession *session,
		 enum tr_reach reach, bool first, struct tr_error *err)
{
	char *label = tr_format("%s/%s", session->host, session->name);
	bool readable = tr_listed_format(session) != TR_CTF_2 || tr_decoder_check_ctf_2(label, err);

	if (readable && cannot_be_followed(session) && reach != TR_REACH_STORED)
		tr_log_warning("%s is not a live session, so only what it has stored is read; "
			       "use `lttng create --live` to follow one",
			       label);
	free(label);
	if (!tr_listed_is_running(session) || cannot_be_followed(session))
		reach = TR_REACH_STORED;
	mark_seen(remote, session);
	return readable && tr_remote_follow(remote, session, reach, first, err);
}

/* A selection is sorted by host, name and age. */
static bool is_newest(const struct tr_selection *selection, size_t at)
{
	const Tracerelay__ListedSession *session = selection->sessions[at];

	while (++at < selection->count) {
		const Tracerelay__ListedSession *later = selection->sessions[at];

		if (!is_snapshot(later))
			return strcmp(later->host, session->host) != 0 ||
			       strcmp(later->name, session->name) != 0;
	}
	return true;
}

static bool pick_matches(struct tr_remote *remote, const struct tr_selection *selection,
			 struct tr_error *err)
{
	const struct tr_event_query *query = &remote->query;
	bool any_running = false;

	for (size_t i = 0; i < selection->count; i++)
		any_running |= !is_snapshot(selection->sessions[i]) &&
			       tr_listed_is_running(selection->sessions[i]);
	bool only_running = query->reach == TR_REACH_FROM_NOW && (any_running || query->wait);

	for (size_t i = 0; i < selection->count; i++) {
		const Tracerelay__ListedSession *session = selection->sessions[i];
		bool wanted =
			tr_listed_is_running(session) || (!only_running && is_newest(selection, i));

		if (wanted && !is_snapshot(session) && !is_seen(remote, session) &&
		    !pick(remote, session, query->reach, true, err))
			return false;
	}
	return true;
}

static bool check_matches(const struct tr_remote *remote, const char *pattern,
			  const struct tr_selection *selection, struct tr_error *err)
{
	for (size_t i = 0; i < selection->count; i++)
		if (!is_snapshot(selection->sessions[i]))
			return true;
	if (remote->query.wait)
		return true;
	if (selection->count == 0) {
		tr_select_explain(remote->query.state, pattern, err);
		return false;
	}
	tr_error_set(err, TR_FAULT_USAGE,
		     "'%s' matches only snapshots, which have no index to be read by; fetch "
		     "one with `tracerelay pull`, and read its folder",
		     pattern);
	err->code = ENOTSUP;
	return false;
}

bool tr_remote_pick_first(struct tr_remote *remote, struct tr_error *err)
{
	const struct tr_event_query *query = &remote->query;
	struct tr_selection *selections = tr_alloc(query->pattern_count, sizeof(*selections));
	bool good = true;

	for (size_t i = 0; good && i < query->pattern_count; i++) {
		uint64_t before = remote->picked;

		good = tr_select_all(query->state, query->patterns[i], &selections[i], err) &&
		       check_matches(remote, query->patterns[i], &selections[i], err) &&
		       pick_matches(remote, &selections[i], err);
		if (good && query->wait && remote->picked == before)
			tr_log_info("waiting for a session that matches '%s'", query->patterns[i]);
	}
	/* Only now, since one pattern may want a run that another passes over. */
	for (size_t i = 0; i < query->pattern_count; i++) {
		for (size_t k = 0; k < selections[i].count; k++)
			mark_seen(remote, selections[i].sessions[k]);
		tr_selection_free(&selections[i]);
	}
	free(selections);
	return good;
}

/* One that is not live is read when it has ended. */
bool tr_remote_pick_later(struct tr_remote *remote, const struct tr_selection *selection,
			  struct tr_error *err)
{
	enum tr_reach reach =
		remote->query.reach == TR_REACH_STORED ? TR_REACH_STORED : TR_REACH_FROM_START;

	for (size_t i = 0; i < selection->count; i++) {
		const Tracerelay__ListedSession *session = selection->sessions[i];

		if (!is_snapshot(session) && !cannot_be_followed(session) &&
		    !is_seen(remote, session) && !pick(remote, session, reach, false, err))
			return false;
	}
	return true;
}
