#include "tests/fuzz/producer.h"

#include <string.h>

#define PACKET_SIZE 6
#define PACKET_PADDING 2

static struct fuzz_stream *put_handle(struct tr_cursor *in, struct fuzz_producer *producer,
				      struct tr_buffer *out)
{
	size_t known = TR_MIN(TR_MAX(producer->streams_added, 1), FUZZ_STREAMS);
	struct fuzz_stream *stream = &producer->streams[fuzz_choice(in, known)];

	tr_put_u64(out, stream->handle + fuzz_slip(in));
	return stream;
}

static void put_field(struct tr_buffer *out, const char *text, size_t width)
{
	size_t length = strnlen(text, width);

	tr_put(out, text, length);
	tr_put_zeros(out, width - length);
}

static const char *put_text_size(struct tr_buffer *out, const char *text)
{
	tr_put_u32(out, (uint32_t)strlen(text) + 1);
	return text;
}

static void put_text(struct tr_buffer *out, const char *text)
{
	tr_put(out, text, strlen(text) + 1);
}

static void put_version(struct tr_cursor *in, struct fuzz_producer *producer, struct tr_buffer *out)
{
	static const uint32_t minors[] = { 13, 15, 11, 10, 4, 13, 16, 3 };

	producer->minor = minors[fuzz_choice(in, TR_COUNT(minors))];
	tr_put_u32(out, TR_LTTNG_MAJOR);
	tr_put_u32(out, producer->minor);
}

static void put_create_session(struct tr_cursor *in, uint32_t minor, struct tr_buffer *out)
{
	unsigned flags = tr_take_u8(in);
	bool live = flags & 1;
	bool snapshot = flags & 2;
	const char *name = flags & 4 ? fuzz_text(in) : "a";
	const char *hostname = flags & 4 ? fuzz_text(in) : "host";
	const char *base_path = flags & 4 ? fuzz_text(in) : "";

	if (minor < TR_LTTNG_CHUNKS) {
		put_field(out, name, 255);
		put_field(out, hostname, 64);
		tr_put_u32(out, live);
		tr_put_u32(out, snapshot);
		return;
	}
	put_text_size(out, name);
	put_text_size(out, hostname);
	put_text_size(out, base_path);
	tr_put_u32(out, live);
	tr_put_u8(out, snapshot);
	tr_put_u8(out, flags & 8); /* Its name has a date. */
	put_field(out, "daemon", sizeof(struct tr_uuid));
	tr_put_u64(out, flags >> 7); /* The recording. */
	tr_put_u64(out, fuzz_slip(in));
	tr_put_u8(out, flags & 16); /* It joins a chunk. */
	tr_put_u64(out, flags & 16 ? fuzz_number(in) : 0);
	if (minor >= TR_LTTNG_TRACE_FORMAT)
		tr_put_u32(out, flags & 32 ? 2 : 1);
	put_text(out, name);
	put_text(out, hostname);
	put_text(out, base_path);
}

static void put_add_stream(struct tr_cursor *in, uint32_t minor, struct tr_buffer *out)
{
	const char *name = fuzz_text(in);
	const char *path = fuzz_text(in);

	if (minor < TR_LTTNG_CHUNKS) {
		put_field(out, name, 264);
		put_field(out, path, 4096);
	} else {
		put_text_size(out, name);
		put_text_size(out, path);
	}
	tr_put_u64(out, fuzz_slip(in));
	tr_put_u64(out, fuzz_slip(in));
	if (minor >= TR_LTTNG_CHUNKS) {
		tr_put_u64(out, 0);
		put_text(out, name);
		put_text(out, path);
	}
}

static void put_index(struct tr_cursor *in, struct fuzz_producer *producer, struct tr_buffer *out)
{
	struct fuzz_stream *stream = put_handle(in, producer, out);
	bool beacon = fuzz_choice(in, 4) == 3;

	tr_put_u64(out, stream->entries);
	tr_put_u64(out, beacon ? 0 : 8 * (PACKET_SIZE + PACKET_PADDING));
	tr_put_u64(out, beacon ? 0 : 8 * PACKET_SIZE);
	tr_put_zeros(out, 4 * sizeof(uint64_t));
	if (producer->minor >= TR_LTTNG_LONG_INDEXES) {
		tr_put_u64(out, 0);
		tr_put_u64(out, stream->entries + fuzz_slip(in));
	}
	stream->entries += !beacon;
}

static void put_rotation(struct tr_cursor *in, struct fuzz_producer *producer,
			 struct tr_buffer *out)
{
	static const size_t gaps[] = { 0, 3, 7 };
	unsigned count = fuzz_choice(in, FUZZ_STREAMS);

	tr_put_u32(out, count);
	tr_put_u8(out, !fuzz_flag(in));
	tr_put_zeros(out, gaps[fuzz_choice(in, TR_COUNT(gaps))]);
	tr_put_u64(out, fuzz_number(in));
	for (; count > 0; count--) {
		put_handle(in, producer, out);
		tr_put_u64(out, fuzz_number(in));
	}
}

static void put_chunk_command(struct tr_cursor *in, uint32_t command, struct tr_buffer *out)
{
	tr_put_u64(out, fuzz_number(in));
	tr_put_u64(out, fuzz_slip(in));
	if (command == TR_LTTNG_CREATE_CHUNK) {
		put_text(out, put_text_size(out, fuzz_text(in)));
		return;
	}
	unsigned action = fuzz_choice(in, 5);
	tr_put_u8(out, action > 0);
	tr_put_u32(out, action - 1);
}

static void put_last_number(struct tr_cursor *in, struct fuzz_producer *producer,
			    struct tr_buffer *out)
{
	const struct fuzz_stream *stream = put_handle(in, producer, out);

	tr_put_u64(out, TR_MAX(stream->packets, stream->entries) - 1 + fuzz_slip(in));
}

void fuzz_put_command_body(struct tr_cursor *in, struct fuzz_producer *producer, uint32_t command,
			   struct tr_buffer *out)
{
	switch (command) {
	case TR_LTTNG_VERSION:
		put_version(in, producer, out);
		break;
	case TR_LTTNG_CREATE_SESSION:
		put_create_session(in, producer->minor, out);
		break;
	case TR_LTTNG_ADD_STREAM:
		put_add_stream(in, producer->minor, out);
		break;
	case TR_LTTNG_INDEX:
		put_index(in, producer, out);
		break;
	case TR_LTTNG_METADATA:
		put_handle(in, producer, out);
		tr_put_u32(out, (uint32_t)fuzz_slip(in));
		fuzz_put_metadata(in, out);
		break;
	case TR_LTTNG_ROTATE_STREAMS:
		put_rotation(in, producer, out);
		break;
	case TR_LTTNG_CREATE_CHUNK:
	case TR_LTTNG_CLOSE_CHUNK:
		put_chunk_command(in, command, out);
		break;
	case TR_LTTNG_CLOSE_STREAM:
	case TR_LTTNG_DATA_PENDING:
	case TR_LTTNG_QUIESCENT:
	case TR_LTTNG_RESET_METADATA:
		put_last_number(in, producer, out);
		break;
	default:
		tr_put_u64(out, fuzz_number(in));
	}
}

void fuzz_put_packet(struct tr_cursor *in, struct fuzz_producer *producer, struct tr_buffer *out)
{
	tr_put_u64(out, 0);
	struct fuzz_stream *stream = put_handle(in, producer, out);
	tr_put_u64(out, stream->packets++ + fuzz_slip(in));
	tr_put_u32(out, PACKET_SIZE);
	tr_put_u32(out, PACKET_PADDING);
	tr_put_zeros(out, PACKET_SIZE);
}

void fuzz_note_stream(struct fuzz_producer *producer, struct tr_bytes reply)
{
	struct tr_cursor in = tr_cursor_over(reply);
	uint64_t handle = tr_take_u64(&in);

	if (tr_take_u32(&in) == TR_LTTNG_SUCCESS)
		producer->streams[producer->streams_added++ % FUZZ_STREAMS] =
			(struct fuzz_stream){ .handle = handle };
}
