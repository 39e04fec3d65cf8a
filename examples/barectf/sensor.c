/*
 * Traces a made-up sensor as the session "sensor", until SIGINT or SIGTERM.
 * Watch it with: tracerelay watch HOST/sensor
 */
#include "platform.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define READINGS_PER_FLUSH 20
#define READING_US 5000

static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	stopping = signal_number;
}

int main(void)
{
	static struct platform platform;
	uint32_t number = 0;

	if (platform_open(&platform, "sensor") != 0) {
		fprintf(stderr, "sensor: %s\n", tracerelay_error());
		return EXIT_FAILURE;
	}
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	while (!stopping) {
		for (int i = 0; i < READINGS_PER_FLUSH; i++, number++) {
			barectf_default_trace_reading(&platform.tracer, "battery", number,
						      3300 + (int32_t)(number % 50));
			usleep(READING_US);
		}
		platform_flush(&platform);
		printf("committed %" PRIu32 " readings\n", number);
		fflush(stdout);
	}
	platform_close(&platform);
	return EXIT_SUCCESS;
}
