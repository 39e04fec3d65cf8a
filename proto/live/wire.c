#include "proto/live/wire.h"

#include <inttypes.h>
#include <string.h>

#define HOST_FIELD 64
#define NAME_FIELD 255
#define PATH_FIELD 4096

static bool decode_body(struct tr_cursor *in, uint32_t command, struct tr_live_request *request)
{
	switch (command) {
	case TR_LIVE_HELLO:
		tr_take(in, 8); /* The connection's number. */
		request->major = tr_take_u32(in);
		request->minor = tr_take_u32(in);
		tr_take(in, 4); /* Its kind. */
		return true;
	case TR_LIVE_ATTACH:
		request->id = tr_take_u64(in);
		tr_take(in, 8);
		request->start = tr_take_u32(in);
		return true;
	case TR_LIVE_READ:
		request->id = tr_take_u64(in);
		request->offset = tr_take_u64(in);
		request->length = tr_take_u32(in);
		return true;
	case TR_LIVE_NEXT_INDEX:
	case TR_LIVE_METADATA:
	case TR_LIVE_NEW_STREAMS:
	case TR_LIVE_DETACH:
		request->id = tr_take_u64(in);
		return true;
	default:
		return command == TR_LIVE_LIST || command == TR_LIVE_OPEN;
	}
}

enum tr_live_result tr_live_request_decode(struct tr_bytes in, struct tr_live_request *request,
					   struct tr_error *err)
{
	struct tr_cursor cursor = tr_cursor_over(in);

	*request = (struct tr_live_request){ 0 };
	tr_take(&cursor, 8); /* The body's length, which old viewers send in their own order. */
	uint32_t command = tr_take_u32(&cursor);
	tr_take(&cursor, 4);
	if (cursor.overrun)
		return TR_LIVE_PENDING;
	if (!decode_body(&cursor, command, request)) {
		tr_error_set(err, TR_FAULT_PROTOCOL,
			     "it sent the unknown command %" PRIu32
			     "; this port is for live viewers such as babeltrace2",
			     command);
		return TR_LIVE_FAILED;
	}
	request->command = (enum tr_live_command)command;
	request->size = in.size - cursor.left;
	return cursor.overrun ? TR_LIVE_PENDING : TR_LIVE_OK;
}

static void put_field(struct tr_buffer *out, const char *text, size_t width)
{
	size_t length = strnlen(text, width - 1);

	tr_put(out, text, length);
	tr_put_zeros(out, width - length);
}

void tr_live_put_hello(struct tr_buffer *out)
{
	tr_put_u64(out, 1);
	tr_put_u32(out, TR_LIVE_MAJOR);
	tr_put_u32(out, TR_LIVE_MINOR);
	tr_put_u32(out, 0);
}

void tr_live_put_offer(struct tr_buffer *out, const struct tr_live_offer *offer, uint32_t minor)
{
	tr_put_u64(out, offer->id);
	tr_put_u32(out, offer->period_us);
	tr_put_u32(out, offer->viewers);
	tr_put_u32(out, offer->streams);
	if (minor < TR_LIVE_MINOR) {
		put_field(out, offer->host, HOST_FIELD);
		put_field(out, offer->name, NAME_FIELD);
		return;
	}
	tr_put_u32(out, (uint32_t)strlen(offer->host));
	tr_put_u32(out, (uint32_t)strlen(offer->name));
	tr_put_u32(out, offer->format == TR_CTF_2);
	tr_put(out, offer->host, strlen(offer->host));
	tr_put(out, offer->name, strlen(offer->name));
}

void tr_live_put_stream_list(struct tr_buffer *out, enum tr_live_status status, size_t count)
{
	tr_put_u32(out, status);
	tr_put_u32(out, (uint32_t)count);
}

void tr_live_put_stream(struct tr_buffer *out, uint64_t handle, uint64_t trace, bool is_metadata,
			const char *directory, const char *name)
{
	tr_put_u64(out, handle);
	tr_put_u64(out, trace);
	tr_put_u32(out, is_metadata);
	put_field(out, directory, PATH_FIELD);
	put_field(out, name, NAME_FIELD);
}

void tr_live_put_index(struct tr_buffer *out, const struct tr_live_index_reply *reply)
{
	tr_put_u64(out, 0);
	tr_put_u64(out, reply->index.packet_bits);
	tr_put_u64(out, reply->index.content_bits);
	tr_put_u64(out, reply->index.begin_time);
	tr_put_u64(out, reply->index.end_time);
	tr_put_u64(out, reply->index.events_discarded);
	tr_put_u64(out, reply->index.class_id);
	tr_put_u32(out, reply->status);
	tr_put_u32(out, reply->flags);
}

void tr_live_put_read_head(struct tr_buffer *out, uint32_t length)
{
	tr_put_u32(out, TR_STATUS_OK);
	tr_put_u32(out, length);
	tr_put_u32(out, 0);
}

void tr_live_put_metadata_head(struct tr_buffer *out, enum tr_live_status status, uint64_t length)
{
	tr_put_u64(out, length);
	tr_put_u32(out, status);
}
