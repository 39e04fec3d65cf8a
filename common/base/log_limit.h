/* Decides which lines a flood loses, and counts them. It takes no lock and reads no clock. */
#pragma once

#include "common/base/log.h"

#include <stddef.h>
#include <stdint.h>

#define TR_LOG_PERIOD_MS 10000
#define TR_LOG_LINES_PER_SOURCE 100 /* of one kind, in a period */
#define TR_LOG_LINES_PER_KIND 1000
#define TR_LOG_KINDS 32
#define TR_LOG_SOURCES 64 /* for each kind; those whose hashes collide share their lines */

struct tr_log_kind {
	const char *format;
	uint32_t passed;
	uint8_t passed_of[TR_LOG_SOURCES];

	uint64_t suppressed;
	enum tr_log_level level; /* these two are of the first line that was */
	char example[256];
};

/* All zeros is a new one. Once all kinds are taken, further formats share the last. */
struct tr_log_limit {
	uint64_t began_at_ms;
	size_t count;
	struct tr_log_kind kinds[TR_LOG_KINDS];
};

/* Whether the line may be written. `source` is whom it is about. */
bool tr_log_limit_admit(struct tr_log_limit *limit, const char *format, const char *source,
			enum tr_log_level level, const char *line);

/*
 * Once the period is over, each call hands out one kind that lost lines. The call that finds none
 * left begins the next period. A `now_ms` of UINT64_MAX ends any period.
 */
bool tr_log_limit_settle(struct tr_log_limit *limit, uint64_t now_ms, struct tr_log_kind *lost);
