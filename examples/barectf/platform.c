#include "platform.h"

#include <time.h>

#define PACKET_SIZE 4096

static const unsigned char metadata[] = {
#include "metadata.inc"
};

/* A trace's times must never fall, even if the wall clock is set back. */
static uint64_t read_clock(void *data)
{
	struct platform *platform = data;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	if (ns > platform->now)
		platform->now = ns;
	return platform->now;
}

/* barectf counts the events that it discards meanwhile, and `tracerelay ls` shows them. */
static int is_full(void *data)
{
	const struct platform *platform = data;

	return tracerelay_room(platform->stream) == 0;
}

/* Comes only after is_full() has said no, so the reservation succeeds. */
static void open_packet(void *data)
{
	struct platform *platform = data;

	tracerelay_reserve(platform->stream, PACKET_SIZE, &platform->packet);
	barectf_packet_set_buf(&platform->tracer, platform->packet.data, PACKET_SIZE);
	platform->packet.sequence = barectf_packet_sequence_number(&platform->tracer);
	barectf_default_open_packet(&platform->tracer);
	platform->packet.begin_time = platform->now;
}

static void close_packet(void *data)
{
	struct platform *platform = data;

	barectf_default_close_packet(&platform->tracer);
	platform->packet.end_time = platform->now;
	platform->packet.content_bits = platform->tracer.parent.content_size;
	platform->packet.events_discarded =
		barectf_discarded_event_records_count(&platform->tracer);
	tracerelay_commit(platform->stream, &platform->packet);
}

int platform_open(struct platform *platform, const char *session_name)
{
	const struct tracerelay_options options = { .name = session_name };
	const struct tracerelay_stream_options stream = { .name = "readings",
							  .packet_size = PACKET_SIZE,
							  .packet_count = 1024 };
	const struct barectf_platform_callbacks callbacks = {
		.realtime_clock_get_value = read_clock,
		.is_backend_full = is_full,
		.open_packet = open_packet,
		.close_packet = close_packet,
	};

	*platform = (struct platform){ 0 };
	int error = tracerelay_open(&options, &platform->session);
	if (!error)
		error = tracerelay_add_metadata(platform->session, metadata, sizeof(metadata));
	if (!error)
		error = tracerelay_open_stream(platform->session, &stream, &platform->stream);
	if (error) {
		tracerelay_close(platform->session);
		return error;
	}
	barectf_init(&platform->tracer, NULL, PACKET_SIZE, callbacks, platform);
	/* barectf learns the size of a packet's header only by opening one. */
	open_packet(platform);
	return 0;
}

/* barectf opens the next packet when it has an event for it. */
void platform_flush(struct platform *platform)
{
	if (barectf_packet_is_open(&platform->tracer))
		close_packet(platform);
	tracerelay_beacon(platform->stream, read_clock(platform));
}

void platform_close(struct platform *platform)
{
	platform_flush(platform);
	tracerelay_close(platform->session);
}
