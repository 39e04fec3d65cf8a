/* The order of a session's records, stated apart from the code that makes and takes them. */
#include "tests/fuzz/records.h"

#include <string.h>

#define holds(condition) \
	((condition) || tr_fail(&fuzz_error, TR_FAULT_PROTOCOL, "out of order: %s", #condition))

struct chunk {
	bool open;
	size_t streams;
};

struct stream {
	bool open;
	bool is_metadata;
	struct chunk *chunk;
	char *buffer_set;
};

static struct chunk *find_open_chunk(const struct fuzz_order *order, uint64_t id)
{
	struct chunk *chunk = tr_map_get(&order->chunks, id);

	return chunk && chunk->open ? chunk : NULL;
}

static bool open_chunk(struct fuzz_order *order, uint64_t id)
{
	if (!holds(!tr_map_get(&order->chunks, id)) ||
	    !holds(order->open_chunks < TR_MAX_OPEN_CHUNKS))
		return false;
	struct chunk *chunk = tr_new(struct chunk);
	chunk->open = true;
	tr_map_set(&order->chunks, id, chunk);
	order->open_chunks++;
	return true;
}

static bool close_chunk(struct fuzz_order *order, uint64_t id)
{
	struct chunk *chunk = find_open_chunk(order, id);

	if (!holds(chunk && chunk->streams == 0))
		return false;
	chunk->open = false;
	order->open_chunks--;
	return true;
}

static void enter(struct stream *stream, struct chunk *chunk)
{
	if (stream->chunk)
		stream->chunk->streams--;
	stream->chunk = chunk;
	if (chunk)
		chunk->streams++;
}

static bool open_stream(struct fuzz_order *order, const struct tr_record *record)
{
	const struct tr_stream_opened *opened = &record->stream_opened;
	struct chunk *chunk = find_open_chunk(order, opened->chunk);

	if (!holds(chunk && !tr_map_get(&order->streams, record->stream)))
		return false;
	struct stream *stream = tr_new(struct stream);
	stream->open = true;
	stream->is_metadata = strcmp(opened->name, TR_METADATA_NAME) == 0;
	stream->buffer_set = tr_strdup(opened->buffer_set);
	enter(stream, chunk);
	tr_map_set(&order->streams, record->stream, stream);
	return true;
}

static bool has_open_stream(const struct fuzz_order *order, const char *buffer_set)
{
	const struct stream *stream = NULL;

	tr_map_for_each(stream, &order->streams)
		if (stream->open && strcmp(stream->buffer_set, buffer_set) == 0)
			return true;
	return false;
}

static bool move_stream(const struct fuzz_order *order, struct stream *stream,
			const struct tr_stream_moved *moved)
{
	struct chunk *chunk = moved->has_chunk ? find_open_chunk(order, moved->chunk) : NULL;

	if (!holds(chunk || !moved->has_chunk))
		return false;
	enter(stream, chunk);
	return true;
}

static bool admit_to_stream(const struct fuzz_order *order, const struct tr_record *record)
{
	struct stream *stream = tr_map_get(&order->streams, record->stream);

	if (!holds(stream && stream->open))
		return false;
	switch (record->kind) {
	case TR_RECORD_STREAM_MOVED:
		return move_stream(order, stream, &record->stream_moved);
	case TR_RECORD_STREAM_CLOSED:
		enter(stream, NULL);
		stream->open = false;
		return true;
	case TR_RECORD_METADATA:
		return holds(stream->chunk && stream->is_metadata) &&
		       holds(record->owner && record->payload.size == record->metadata.size);
	case TR_RECORD_METADATA_RESET:
		return holds(stream->chunk && stream->is_metadata);
	case TR_RECORD_PACKET:
		return holds(stream->chunk && !stream->is_metadata) &&
		       holds(record->owner && record->payload.size == record->packet.size) &&
		       holds(record->packet.has_index != order->snapshot);
	default:
		return holds(record->kind == TR_RECORD_BEACON && !stream->is_metadata);
	}
}

bool fuzz_order_admit(struct fuzz_order *order, const struct tr_record *record)
{
	if (!tr_record_check(record, &fuzz_error) || !holds(!order->closed) ||
	    !holds(order->opened != (record->kind == TR_RECORD_SESSION_OPENED)))
		return false;
	switch (record->kind) {
	case TR_RECORD_SESSION_OPENED:
		order->opened = true;
		order->snapshot = *record->session_opened.snapshot_name;
		return true;
	case TR_RECORD_SESSION_CLOSED:
		order->closed = true;
		return true;
	case TR_RECORD_CHUNK_OPENED:
		return open_chunk(order, record->chunk_opened.chunk);
	case TR_RECORD_CHUNK_CLOSED:
		return close_chunk(order, record->chunk_closed.chunk);
	case TR_RECORD_STREAM_OPENED:
		return open_stream(order, record);
	case TR_RECORD_STREAMS_READY:
		return holds(has_open_stream(order, record->streams_ready.buffer_set));
	case TR_RECORD_GAP:
		return true;
	default:
		return admit_to_stream(order, record);
	}
}

void fuzz_order_free(struct fuzz_order *order)
{
	struct stream *stream = NULL;
	struct chunk *chunk = NULL;

	tr_map_for_each(stream, &order->streams) {
		free(stream->buffer_set);
		free(stream);
	}
	tr_map_for_each(chunk, &order->chunks)
		free(chunk);
	tr_map_free(&order->streams);
	tr_map_free(&order->chunks);
}
