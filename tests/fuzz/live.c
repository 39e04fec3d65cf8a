/*
 * A live viewer's connection, while its sessions change. Each request must come to an end, each
 * reply must be as long as it says, and nothing may be read outside the packet that was given.
 */
#include "proto/live/viewer.h"
#include "proto/live/wire.h"
#include "tests/fuzz/source.h"

#include <string.h>

#define MAX_STEPS 10000 /* without new input */
#define STREAM_RECORD_SIZE (20 + 4096 + 255)

enum step {
	/* Those between these two are the commands, by their numbers. */
	SEND_BYTES,
	FIRST_CHANGE = TR_LIVE_DETACH + 2,
	STEP_COUNT = 16
};

struct client {
	struct tr_live_viewer *viewer;
	struct tr_error err;
	struct tr_buffer in;
	struct tr_buffer out;
	uint64_t handles; /* announced so far; they count from 1 */
	bool may_hold;
	bool failed;
};

static uint64_t choose_id(struct tr_cursor *in, const struct client *client, uint32_t command)
{
	if (command == TR_LIVE_HELLO)
		return 0;
	if (command != TR_LIVE_NEXT_INDEX && command != TR_LIVE_READ && command != TR_LIVE_METADATA)
		return fuzz_choice(in, 3);
	uint8_t byte = tr_take_u8(in);
	return byte == UINT8_MAX ? fuzz_number(in)
				 : client->handles - byte % TR_MAX(client->handles, 1);
}

static void put_request(struct tr_cursor *in, struct client *client, uint32_t command)
{
	static const uint32_t lengths[] = { 48, 64, 1, 0, TR_LIVE_PIECE_SIZE + 1, UINT32_MAX };
	struct tr_buffer *out = &client->in;

	tr_put_u64(out, 0);
	tr_put_u32(out, command);
	tr_put_u32(out, 0);
	if (command == TR_LIVE_LIST || command == TR_LIVE_OPEN)
		return;
	tr_put_u64(out, choose_id(in, client, command));
	if (command == TR_LIVE_HELLO) {
		tr_put_u32(out, (uint32_t)(TR_LIVE_MAJOR + fuzz_slip(in)));
		tr_put_u32(out, fuzz_flag(in) ? TR_LIVE_MINOR : 4);
		tr_put_u32(out, 1);
	} else if (command == TR_LIVE_ATTACH) {
		tr_put_u64(out, 0);
		tr_put_u32(out, (uint32_t)(TR_LIVE_FROM_OLDEST + fuzz_number(in)));
	} else if (command == TR_LIVE_READ) {
		tr_put_u64(out, fuzz_slip(in));
		tr_put_u32(out, lengths[fuzz_choice(in, TR_COUNT(lengths))]);
	}
}

static void check_reply(struct client *client, uint32_t command)
{
	struct tr_cursor reply = tr_cursor_over(tr_buffer_bytes(&client->out));

	if (command == TR_LIVE_ATTACH || command == TR_LIVE_NEW_STREAMS) {
		tr_take_u32(&reply);
		uint64_t count = tr_take_u32(&reply);
		tr_take(&reply, count * STREAM_RECORD_SIZE);
		client->handles += count;
	} else if (command == TR_LIVE_READ) {
		tr_take_u32(&reply);
		tr_take(&reply, tr_take_u32(&reply) + (uint64_t)4);
	} else if (command == TR_LIVE_METADATA) {
		tr_take(&reply, tr_take_u64(&reply) + 4);
	} else if (command == TR_LIVE_NEXT_INDEX) {
		tr_take(&reply, 64);
	} else {
		tr_take(&reply, TR_MAX(reply.left, 4));
	}
	require(!reply.overrun && reply.left == 0);
}

static enum tr_live_step run(struct client *client)
{
	enum tr_live_step step = TR_LIVE_STEP_REPLIED;

	tr_buffer_clear(&client->out);
	for (size_t i = 0; step == TR_LIVE_STEP_REPLIED || step == TR_LIVE_STEP_NEED_SOURCE; i++) {
		require(i < MAX_STEPS);
		step = tr_live_viewer_step(client->viewer, &client->in, &client->out,
					   client->may_hold);
	}
	require(step != TR_LIVE_STEP_HELD || client->may_hold);
	client->failed = step == TR_LIVE_STEP_FAILED;
	require(!client->failed || strstr(client->err.text, "; "));
	return step;
}

static void ask(struct tr_cursor *in, struct client *client, uint32_t command)
{
	bool alone = tr_buffer_size(&client->in) == 0;

	if (client->failed)
		return;
	put_request(in, client, command);
	if (run(client) == TR_LIVE_STEP_NEED_INPUT && alone)
		check_reply(client, command);
}

static void take_step(struct tr_cursor *in, struct client *client)
{
	unsigned byte = tr_take_u8(in);
	unsigned step = byte % STEP_COUNT;

	client->may_hold = byte & 0x80;
	if (step > SEND_BYTES && step < FIRST_CHANGE) {
		ask(in, client, step);
		return;
	}
	if (step == SEND_BYTES)
		fuzz_put(&client->in, fuzz_bytes(in));
	else
		fuzz_source_change(in);
	run(client);
}

void fuzz_live(struct tr_cursor *in)
{
	static const uint32_t start[] = { TR_LIVE_HELLO, TR_LIVE_OPEN, TR_LIVE_ATTACH,
					  TR_LIVE_NEW_STREAMS };
	size_t count = TR_COUNT(start) - fuzz_choice(in, TR_COUNT(start) + 1);
	bool lists_first = fuzz_flag(in);
	struct client client = { 0 };

	fuzz_source_start(in);
	client.viewer = tr_live_viewer_new(&fuzz_source, &client.err, &client.err);
	for (size_t i = 0; i < count; i++) {
		if (start[i] == TR_LIVE_OPEN && lists_first)
			ask(in, &client, TR_LIVE_LIST);
		ask(in, &client, start[i]);
	}
	while (!client.failed && fuzz_has_more(in))
		take_step(in, &client);
	tr_live_viewer_free(client.viewer);
	fuzz_source_stop();
	tr_buffer_free(&client.in);
	tr_buffer_free(&client.out);
}
