/* The messages of LTTng's live viewer protocol. */
#pragma once

#include "common/base/buffer.h"
#include "proto/live/source.h"

#define TR_LIVE_MAJOR 2
#define TR_LIVE_MINOR 15 /* the first that knows CTF 2 */

enum tr_live_command {
	TR_LIVE_HELLO = 1,
	TR_LIVE_LIST,
	TR_LIVE_ATTACH,
	TR_LIVE_NEXT_INDEX,
	TR_LIVE_READ,
	TR_LIVE_METADATA,
	TR_LIVE_NEW_STREAMS,
	TR_LIVE_OPEN,
	TR_LIVE_DETACH,
};

enum tr_live_start {
	TR_LIVE_FROM_OLDEST = 1,
	TR_LIVE_FROM_NOW
};

/* Each command has statuses of its own, and 1 is success for all. */
enum tr_live_status {
	TR_STATUS_OK = 1,

	TR_ATTACH_ALREADY = 2,
	TR_ATTACH_UNKNOWN = 3,
	TR_ATTACH_NOT_LIVE = 4,
	TR_ATTACH_BAD_START = 5,
	TR_ATTACH_NOT_OPEN = 6,

	TR_INDEX_RETRY = 2,
	TR_INDEX_FINISHED = 3,
	TR_INDEX_IDLE = 5,

	TR_METADATA_NOTHING_NEW = 2,
	TR_METADATA_CLOSED = 3,

	TR_STREAMS_NOTHING_NEW = 2,
	TR_STREAMS_UNKNOWN = 3,
	TR_STREAMS_SESSION_OVER = 4,

	TR_DETACH_NOT_ATTACHED = 3,
};

enum tr_live_flag {
	TR_FLAG_NEW_METADATA = 1,
	TR_FLAG_NEW_STREAMS = 2
};

struct tr_live_request {
	enum tr_live_command command;
	size_t size; /* on the wire */
	uint64_t id; /* of a session or stream */
	uint32_t major;
	uint32_t minor;
	uint32_t start;
	uint64_t offset;
	uint32_t length;
};

struct tr_live_index_reply {
	enum tr_live_status status;
	uint32_t flags;
	struct tr_index_entry index;
};

/* Decodes the request at the start of `in`. TR_LIVE_PENDING means that it is not whole yet. */
enum tr_live_result tr_live_request_decode(struct tr_bytes in, struct tr_live_request *request,
					   struct tr_error *err) TR_MUST_CHECK;

void tr_live_put_hello(struct tr_buffer *out);

/* `minor` is the one that was agreed. */
void tr_live_put_offer(struct tr_buffer *out, const struct tr_live_offer *offer, uint32_t minor);

/* The head of a reply to ATTACH or NEW-STREAMS, and each of the records that follow it. */
void tr_live_put_stream_list(struct tr_buffer *out, enum tr_live_status status, size_t count);
void tr_live_put_stream(struct tr_buffer *out, uint64_t handle, uint64_t trace, bool is_metadata,
			const char *directory, const char *name);

/* Every packet's position is given as 0, so that a READ names an offset within the packet. */
void tr_live_put_index(struct tr_buffer *out, const struct tr_live_index_reply *reply);

/* The heads of replies that `length` bytes follow. */
void tr_live_put_read_head(struct tr_buffer *out, uint32_t length);
void tr_live_put_metadata_head(struct tr_buffer *out, enum tr_live_status status, uint64_t length);
