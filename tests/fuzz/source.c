#include "tests/fuzz/source.h"

#include <endian.h>
#include <string.h>

#define SESSIONS 2
#define TRACES 2
#define STREAMS 6
#define PACKETS 8
#define BARE_BITS (48 * 8)
#define TIMES_OFFSET 32	   /* in a packet */
#define TICK_NS 1000000007 /* odd, so that its multiples reach every time */
#define TEXT "a;b;c;d;e;f;g;h;"

enum change {
	ADD_STREAM,
	ADD_PACKET,
	BEACON,
	ADD_METADATA,
	CLEAR,
	CLOSE_STREAM,
	END,
	WITHDRAW,
	CHANGE_COUNT
};

struct trace {
	size_t text_size;
	struct tr_live_metadata_progress progress;
};

struct stream {
	size_t trace;
	uint64_t events_from;
	struct tr_live_progress progress;
	uint64_t first; /* the packets before it are gone */
	struct tr_index_entry packets[PACKETS];
	bool has_taken;
	uint64_t taken;
};

struct session {
	struct tr_live_attachment attachment;
	bool attached;
	bool ended;
	bool withdrawn;
	uint64_t time;
	struct trace traces[TRACES];
	struct stream streams[STREAMS];
	size_t stream_count;
	size_t streams_given;
};

enum function {
	ATTACH,
	PEEK,
	TAKE,
	READ,
	METADATA,
	FUNCTION_COUNT
};

static struct {
	struct session sessions[SESSIONS];
	bool slow;
	uint64_t last_asked[FUNCTION_COUNT][3];
} store;

static struct session *session_of(void *feed)
{
	struct session *session = feed;

	require(session->attached);
	return session;
}

/* A slow source answers a question when it is asked the second time. */
static bool is_pending(enum function function, const void *subject, uint64_t a, uint64_t b)
{
	uint64_t question[] = { (uintptr_t)subject, a, b };
	bool is_new = memcmp(store.last_asked[function], question, sizeof(question)) != 0;

	memcpy(store.last_asked[function], question, sizeof(question));
	return store.slow && is_new;
}

static void list(void *context, tr_live_offer_visitor *visit, void *visitor)
{
	(void)context;
	for (size_t i = 0; i < SESSIONS; i++)
		visit(visitor,
		      &(struct tr_live_offer){ .id = i,
					       .run = i,
					       .host = "host",
					       .name = "a",
					       .format = store.sessions[i].attachment.format });
}

static enum tr_live_result attach(void *context, uint64_t id, struct tr_live_attachment *to)
{
	if (is_pending(ATTACH, context, id, 0))
		return TR_LIVE_PENDING;
	*to = (struct tr_live_attachment){ 0 };
	if (id < SESSIONS) {
		struct session *session = &store.sessions[id];
		require(!session->attached);
		session->attached = true;
		session->streams_given = 0;
		*to = session->attachment;
	}
	return TR_LIVE_OK;
}

static void detach(void *context, void *feed)
{
	(void)context;
	session_of(feed)->attached = false;
}

static enum tr_live_result has_ended(void *context, void *feed, bool *ended)
{
	*ended = session_of(feed)->ended;
	if (!session_of(feed)->withdrawn)
		return TR_LIVE_OK;
	tr_error_set(context, TR_FAULT_DAMAGED, "the disk failed; mend it");
	return TR_LIVE_FAILED;
}

static bool next_stream(void *context, void *feed, struct tr_live_stream *to)
{
	struct session *session = session_of(feed);

	(void)context;
	if (session->streams_given == session->stream_count)
		return false;
	struct stream *stream = &session->streams[session->streams_given++];
	*to = (struct tr_live_stream){ .data = stream,
				       .metadata = &session->traces[stream->trace],
				       .trace = stream->trace,
				       .directory = "ust",
				       .name = "a_0",
				       .events_from = stream->events_from,
				       .bare_bits = BARE_BITS };
	return true;
}

static struct tr_live_progress progress(void *context, void *feed, void *data)
{
	(void)context;
	session_of(feed);
	return ((struct stream *)data)->progress;
}

static struct tr_live_metadata_progress metadata_progress(void *context, void *feed, void *metadata)
{
	(void)context;
	session_of(feed);
	return ((struct trace *)metadata)->progress;
}

static enum tr_live_result find(enum function function, struct stream *stream, uint64_t ordinal,
				struct tr_live_packet *packet)
{
	if (is_pending(function, stream, ordinal, 0))
		return TR_LIVE_PENDING;
	*packet = (struct tr_live_packet){ .ordinal = TR_MAX(ordinal, stream->first) };
	packet->found = packet->ordinal < stream->progress.packets;
	if (packet->found)
		packet->index = stream->packets[packet->ordinal];
	if (function == TAKE) {
		stream->has_taken = packet->found;
		stream->taken = packet->ordinal;
	}
	return TR_LIVE_OK;
}

static enum tr_live_result peek(void *context, void *feed, void *data, uint64_t ordinal,
				struct tr_live_packet *packet)
{
	(void)context;
	session_of(feed);
	return find(PEEK, data, ordinal, packet);
}

static enum tr_live_result take(void *context, void *feed, void *data, uint64_t ordinal,
				struct tr_live_packet *packet)
{
	(void)context;
	session_of(feed);
	return find(TAKE, data, ordinal, packet);
}

static void release(void *context, void *feed, void *data)
{
	(void)context;
	session_of(feed);
	((struct stream *)data)->has_taken = false;
}

static enum tr_live_result read_bytes(void *context, void *feed, void *data, uint64_t ordinal,
				      uint64_t offset, size_t size, struct tr_bytes *bytes)
{
	static uint8_t piece[TR_LIVE_PIECE_SIZE];
	const struct stream *stream = data;

	(void)context;
	session_of(feed);
	require(stream->has_taken && stream->taken == ordinal && size <= sizeof(piece));
	uint64_t packet_size = stream->packets[ordinal].packet_bits / 8;
	require(offset <= packet_size && size <= packet_size - offset);
	uint64_t times[] = { htole64(stream->packets[ordinal].begin_time),
			     htole64(stream->packets[ordinal].end_time) };
	memcpy(piece + TIMES_OFFSET, times, sizeof(times));
	*bytes = (struct tr_bytes){ piece, size };
	return is_pending(READ, data, ordinal, offset) ? TR_LIVE_PENDING : TR_LIVE_OK;
}

static enum tr_live_result read_metadata(void *context, void *feed, void *metadata,
					 uint64_t version, struct tr_bytes *text)
{
	(void)context;
	session_of(feed);
	*text = (struct tr_bytes){ (const uint8_t *)TEXT, ((struct trace *)metadata)->text_size };
	return is_pending(METADATA, metadata, version, 0) ? TR_LIVE_PENDING : TR_LIVE_OK;
}

static void notice(void *context, const char *text)
{
	(void)context;
	require(strstr(text, "; "));
}

const struct tr_live_source fuzz_source = {
	.list = list,
	.attach = attach,
	.detach = detach,
	.has_ended = has_ended,
	.next_stream = next_stream,
	.progress = progress,
	.metadata_progress = metadata_progress,
	.peek = peek,
	.take = take,
	.release = release,
	.read = read_bytes,
	.metadata = read_metadata,
	.notice = notice,
};

/* Times come from a producer, so they need not make sense. */
static void pass_time(struct tr_cursor *in, struct session *session, struct stream *stream)
{
	stream->progress.time += fuzz_number(in) * TICK_NS;
	stream->progress.has_class = true;
	session->time = TR_MAX(session->time, stream->progress.time);
}

static void add_packet(struct tr_cursor *in, struct session *session, struct stream *stream)
{
	static const uint64_t sizes[] = { 64, BARE_BITS / 8, 1, TR_LIVE_PIECE_SIZE + 1 };
	uint64_t begin_time = stream->progress.time;

	if (stream->progress.packets == PACKETS)
		return;
	uint64_t bits = 8 * sizes[fuzz_choice(in, TR_COUNT(sizes))];
	uint64_t sequence = stream->progress.packets + fuzz_slip(in);
	pass_time(in, session, stream);
	stream->packets[stream->progress.packets++] =
		(struct tr_index_entry){ .packet_bits = bits,
					 .content_bits = bits,
					 .begin_time = begin_time,
					 .end_time = stream->progress.time,
					 .sequence = sequence };
}

static void add_metadata(struct trace *trace)
{
	trace->text_size = TR_MIN(trace->text_size + 2, strlen(TEXT));
	trace->progress.stored = true;
	trace->progress.version++;
}

static void add_stream(struct tr_cursor *in, struct session *session, size_t trace, bool with_data)
{
	if (session->ended || session->stream_count == STREAMS)
		return;
	struct stream *stream = &session->streams[session->stream_count++];
	*stream = (struct stream){ .trace = trace, .events_from = session->time };
	if (with_data) {
		add_metadata(&session->traces[trace]);
		add_packet(in, session, stream);
	}
}

static void change_stream(struct tr_cursor *in, enum change change, struct session *session,
			  struct stream *stream)
{
	struct trace *trace = &session->traces[stream->trace];

	if (change == CLEAR) {
		stream->first = stream->progress.packets;
		trace->text_size = 0;
	} else if (change == ADD_METADATA) {
		add_metadata(trace);
	} else if (stream->progress.closed) {
		trace->progress.closed = true;
	} else if (change == ADD_PACKET) {
		add_packet(in, session, stream);
	} else if (change == BEACON) {
		pass_time(in, session, stream);
	} else {
		stream->progress.closed = true;
	}
}

void fuzz_source_change(struct tr_cursor *in)
{
	unsigned byte = tr_take_u8(in);
	enum change change = byte % CHANGE_COUNT;
	struct session *session = &store.sessions[byte >> 7];
	size_t which = byte >> 3 & 7;

	if (change == WITHDRAW)
		session->withdrawn = true;
	else if (change == END)
		session->ended = true;
	else if (change == ADD_STREAM)
		add_stream(in, session, which % TRACES, which < 4);
	else
		change_stream(in, change, session,
			      &session->streams[which % session->stream_count]);
}

void fuzz_source_start(struct tr_cursor *in)
{
	memset(&store, 0, sizeof(store));
	store.slow = fuzz_flag(in);
	for (size_t i = 0; i < SESSIONS; i++) {
		struct session *session = &store.sessions[i];
		unsigned flags = tr_take_u8(in);
		session->attachment =
			(struct tr_live_attachment){ .feed = session,
						     .run = i,
						     .label = "host/a",
						     .format = flags & 1 ? TR_CTF_2 : TR_CTF_1_8,
						     .live = !(flags & 2),
						     .replays = flags & 4 };
		add_stream(in, session, 0, !(flags & 8));
	}
}

void fuzz_source_stop(void)
{
	for (size_t i = 0; i < SESSIONS; i++)
		require(!store.sessions[i].attached);
}
