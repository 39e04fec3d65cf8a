/* A barectf platform whose tracer writes straight into a Tracerelay ring. For one thread. */
#pragma once

#include "barectf.h"

#include <tracerelay.h>

struct platform {
	struct barectf_default_ctx tracer;
	struct tracerelay_session *session;
	struct tracerelay_stream *stream;
	struct tracerelay_packet packet;
	uint64_t now; /* the last time that was read */
};

/* Returns 0, or an error that tracerelay_error() explains. */
int platform_open(struct platform *platform, const char *session_name);

/* Commits the events so far. Call it regularly, even when idle, so that live viewers advance. */
void platform_flush(struct platform *platform);

void platform_close(struct platform *platform);
