/* LTTng's messages from a script. They are well formed and in sequence, unless it says otherwise.
 */
#pragma once

#include "proto/lttng/wire.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_STREAMS 4

struct fuzz_stream {
	uint64_t handle;
	uint64_t packets;
	uint64_t entries;
};

/* All zeros is a consumer daemon that has yet to greet. */
struct fuzz_producer {
	uint32_t minor;
	struct fuzz_stream streams[FUZZ_STREAMS];
	size_t streams_added;
};

void fuzz_put_command_body(struct tr_cursor *in, struct fuzz_producer *producer, uint32_t command,
			   struct tr_buffer *out);
void fuzz_put_packet(struct tr_cursor *in, struct fuzz_producer *producer, struct tr_buffer *out);

/* Takes the handle from a reply to ADD_STREAM. */
void fuzz_note_stream(struct fuzz_producer *producer, struct tr_bytes reply);
