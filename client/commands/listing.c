#include "client/commands/listing.h"

#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/io/document.h"
#include "proto/record.h"

#include <inttypes.h>
#include <string.h>

#define SECOND_NS 1000000000

/* Asks for a page of sessions, then for the streams of each, then for the next page. */
struct fetch {
	bool wants_streams;
	Tracerelay__ListSessions list_sessions;
	Tracerelay__ListStreams list_streams;
	Tracerelay__Message request;

	Tracerelay__Message *page;
	size_t taken; /* of the page's sessions */
	json_t **sessions;
	size_t count;
	json_t *sets; /* the last session's, by their directories */
	bool complete;
};

#define NAME_OF(names, value) \
	json_string((size_t)(value) < TR_COUNT(names) ? (names)[value] : "unknown")

static json_t *count_to_json(uint64_t count)
{
	return json_integer((json_int_t)TR_MIN(count, INT64_MAX));
}

static json_t *digits_to_json(uint64_t number)
{
	return json_sprintf("%" PRIu64, number);
}

static json_t *id_to_json(ProtobufCBinaryData id)
{
	char text[2 * sizeof(struct tr_uuid) + 1];

	if (id.len != sizeof(struct tr_uuid))
		return json_null();
	tr_text_hex(text, id.data, id.len);
	return json_string(text);
}

static json_t *nanoseconds_to_json(uint64_t time)
{
	struct tr_shown seconds = tr_show_time(time / SECOND_NS);

	return json_sprintf("%.*s.%09" PRIu64 "Z", (int)strcspn(seconds.text, "Z"), seconds.text,
			    time % SECOND_NS);
}

static json_t *session_to_json(const Tracerelay__ListedSession *session)
{
	static const char *const states[] = { "active", "detached", "ended", "cut-short" };
	static const char *const formats[] = { "ctf-1.8", "ctf-2" };
	json_t *json = json_object();

	json_object_set_new(json, "host", tr_text_to_json(session->host));
	json_object_set_new(json, "name", tr_text_to_json(session->name));
	json_object_set_new(json, "snapshot", tr_text_to_json(session->snapshot_name));
	json_object_set_new(json, "directory", tr_text_to_json(session->directory));
	json_object_set_new(json, "state", NAME_OF(states, session->state));
	json_object_set_new(json, "id", id_to_json(session->key->id));
	json_object_set_new(json, "predecessor", id_to_json(session->predecessor));
	json_object_set_new(json, "sender", tr_text_to_json(session->key->sender));
	json_object_set_new(json, "format", NAME_OF(formats, session->format));
	json_object_set_new(json, "live_period_us",
			    session->live_period_us ? json_integer(session->live_period_us)
						    : json_null());
	json_object_set_new(json, "received_at", nanoseconds_to_json(session->received_at_ns));
	json_object_set_new(json, "bytes", count_to_json(session->bytes));
	json_object_set_new(json, "packets", count_to_json(session->packets));
	json_object_set_new(json, "gaps",
			    json_pack("{sososo}", "count", count_to_json(session->gaps), "packets",
				      count_to_json(session->gap_packets), "bytes",
				      count_to_json(session->gap_bytes)));
	return json;
}

static json_t *set_to_json(const Tracerelay__BufferSet *set)
{
	static const char *const kinds[] = { "other", "per-user", "per-process", "kernel" };
	bool per_user = set->kind == TRACERELAY__BUFFER_SET__KIND__PER_USER;
	bool per_process = set->kind == TRACERELAY__BUFFER_SET__KIND__PER_PROCESS;
	json_t *json = json_object();

	json_object_set_new(json, "directory", tr_text_to_json(set->path));
	json_object_set_new(json, "kind", NAME_OF(kinds, set->kind));
	json_object_set_new(json, "uid", per_user ? count_to_json(set->uid) : json_null());
	json_object_set_new(json, "pid", per_process ? count_to_json(set->pid) : json_null());
	json_object_set_new(json, "word_bits",
			    set->word_bits ? json_integer(set->word_bits) : json_null());
	json_object_set_new(json, "metadata_bytes", json_integer(0));
	json_object_set_new(json, "channels", json_array());
	return json;
}

static json_t *gap_to_json(const Tracerelay__Gap *gap)
{
	static const char *const reasons[] = { "unknown",      "spool-full",
					       "spool-failed", "relay-lost-session",
					       "ring-full",    "uncommitted" };
	json_t *json = json_object();

	json_object_set_new(json, "stream",
			    gap->stream ? digits_to_json(gap->stream) : json_null());
	json_object_set_new(json, "reason", NAME_OF(reasons, gap->reason));
	json_object_set_new(json, "packets", count_to_json(gap->packets));
	json_object_set_new(json, "bytes", count_to_json(gap->bytes));
	json_object_set_new(json, "begin_cycles", digits_to_json(gap->begin_time));
	json_object_set_new(json, "end_cycles", digits_to_json(gap->end_time));
	return json;
}

static json_t *find_or_add_set(struct fetch *fetch, json_t *session,
			       const Tracerelay__BufferSet *message)
{
	json_t *set = json_object_get(fetch->sets, message->path);

	if (!set) {
		set = set_to_json(message);
		json_object_set_nocheck(fetch->sets, message->path, set);
		json_array_append_new(json_object_get(session, "buffer_sets"), set);
	}
	return set;
}

static json_t *find_or_add_channel(json_t *set, const char *name)
{
	json_t *channels = json_object_get(set, "channels");
	struct tr_shown shown = tr_show(name);

	for (size_t i = json_array_size(channels); i > 0; i--)
		if (strcmp(tr_json_text(json_array_get(channels, i - 1), "name"), shown.text) == 0)
			return json_array_get(channels, i - 1);
	json_t *channel = json_pack("{sss[]}", "name", shown.text, "streams");
	json_array_append_new(channels, channel);
	return channel;
}

static void add_stream(json_t *set, const Tracerelay__ListedStream *stream)
{
	if (strcmp(stream->name, TR_METADATA_NAME) == 0) {
		json_object_set_new(set, "metadata_bytes", count_to_json(stream->bytes));
		return;
	}
	json_t *json = json_object();
	json_object_set_new(json, "name", tr_text_to_json(stream->name));
	json_object_set_new(json, "id", digits_to_json(stream->id));
	json_object_set_new(json, "closed", json_boolean(stream->closed));
	json_object_set_new(json, "bytes", count_to_json(stream->bytes));
	json_object_set_new(json, "packets", count_to_json(stream->packets));
	json_array_append_new(json_object_get(find_or_add_channel(set, stream->channel), "streams"),
			      json);
}

static void add_streams(struct fetch *fetch, const Tracerelay__StreamList *list)
{
	json_t *session = fetch->sessions[fetch->count - 1];
	json_t *gaps = json_object_get(session, "gaps");

	if (*list->unavailable) {
		tr_log_error("cannot list the streams of %s: %s",
			     tr_json_text(session, "directory"), list->unavailable);
		json_object_set_new(session, "buffer_sets", json_null());
		json_object_set_new(gaps, "list", json_null());
		return;
	}
	for (size_t i = 0; i < list->n_streams; i++)
		if (list->streams[i]->buffer_set)
			add_stream(find_or_add_set(fetch, session, list->streams[i]->buffer_set),
				   list->streams[i]);
	for (size_t i = 0; i < list->n_gaps; i++)
		json_array_append_new(json_object_get(gaps, "list"), gap_to_json(list->gaps[i]));
}

static void ask_for_streams(struct fetch *fetch, uint64_t first, struct tr_call *call)
{
	fetch->list_streams.first_stream = first;
	fetch->request =
		(Tracerelay__Message)TR_MESSAGE(LIST_STREAMS, list_streams, &fetch->list_streams);
	call->expected = TRACERELAY__MESSAGE__BODY_STREAM_LIST;
}

static void ask_for_sessions(struct fetch *fetch, struct tr_call *call)
{
	fetch->request = (Tracerelay__Message)TR_MESSAGE(LIST_SESSIONS, list_sessions,
							 &fetch->list_sessions);
	call->expected = TRACERELAY__MESSAGE__BODY_SESSION_LIST;
}

/* Goes through the page until there is something to ask. Returns whether there is. */
static bool take_sessions(struct fetch *fetch, struct tr_call *call)
{
	const Tracerelay__SessionList *page = fetch->page->session_list;

	while (fetch->taken < page->n_sessions) {
		const Tracerelay__ListedSession *session = page->sessions[fetch->taken++];
		if (!session->key)
			continue;
		json_t *json = session_to_json(session);
		TR_APPEND(fetch->sessions, fetch->count, json);
		fetch->list_sessions.after = fetch->list_streams.session = session->key;
		if (fetch->wants_streams) {
			json_object_set_new(json_object_get(json, "gaps"), "list", json_array());
			json_object_set_new(json, "buffer_sets", json_array());
			json_object_clear(fetch->sets);
			ask_for_streams(fetch, 0, call);
			return true;
		}
	}
	ask_for_sessions(fetch, call);
	return page->more && fetch->list_sessions.after;
}

static bool take_streams(struct fetch *fetch, const Tracerelay__StreamList *list,
			 struct tr_call *call)
{
	add_streams(fetch, list);
	if (!list->more || list->n_streams == 0)
		return take_sessions(fetch, call);
	ask_for_streams(fetch, list->streams[list->n_streams - 1]->id + 1, call);
	return true;
}

static bool follow_up(struct tr_call *call, Tracerelay__Message *reply)
{
	struct fetch *fetch = call->context;

	if (reply->body_case == TRACERELAY__MESSAGE__BODY_SESSION_LIST) {
		tr_message_free(fetch->page);
		fetch->page = reply;
		fetch->taken = 0;
		fetch->list_sessions.after = NULL;
		fetch->complete = !take_sessions(fetch, call);
	} else {
		fetch->complete = !take_streams(fetch, reply->stream_list, call);
		tr_message_free(reply);
	}
	return !fetch->complete;
}

static int compare_sessions(const void *a, const void *b)
{
	static const char *const fields[] = { "host", "name", "received_at", "directory" };
	int order = 0;

	for (size_t i = 0; order == 0 && i < TR_COUNT(fields); i++)
		order = strcmp(tr_json_text(*(json_t *const *)a, fields[i]),
			       tr_json_text(*(json_t *const *)b, fields[i]));
	return order;
}

/* Takes over the sessions. */
static json_t *sorted_array(json_t **sessions, size_t count)
{
	json_t *array = json_array();

	if (count > 0)
		qsort(sessions, count, sizeof(json_t *), compare_sessions);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(array, sessions[i]);
	free(sessions);
	return array;
}

json_t *tr_listing_fetch(const char *state, const char *pattern, bool streams, struct tr_error *err)
{
	struct fetch fetch = { streams, TRACERELAY__LIST_SESSIONS__INIT,
			       TRACERELAY__LIST_STREAMS__INIT, .sets = json_object() };
	struct tr_call call = { .request = &fetch.request,
				.follow_up = follow_up,
				.context = &fetch };
	const char *slash = strchr(pattern, '/');

	fetch.list_sessions.host = tr_strndup(pattern, slash ? (size_t)(slash - pattern) : 0);
	fetch.list_sessions.name = (char *)(slash ? slash + 1 : pattern);
	ask_for_sessions(&fetch, &call);
	tr_call_relay(state, call, err);

	json_t *sessions = sorted_array(fetch.sessions, fetch.count);
	tr_message_free(fetch.page);
	json_decref(fetch.sets);
	free(fetch.list_sessions.host);
	if (fetch.complete)
		return sessions;
	json_decref(sessions);
	return NULL;
}
