/* The log: lines on standard error. Each is escaped whole, so a peer's text is safe in it. */
#pragma once

#include "common/base/error.h"

enum tr_log_level {
	TR_LOG_ERROR,
	TR_LOG_WARNING,
	TR_LOG_INFO,
	TR_LOG_DEBUG
};

/* Lines start with the program's name. Call these two before any thread starts. */
void tr_log_set_program(const char *program);

/* From now on lines start with the time and level. `verbose` admits TR_LOG_DEBUG. */
void tr_log_as_daemon(bool verbose);

/* From any thread. */
void tr_log_set_verbose(bool verbose);

void tr_log(enum tr_log_level level, const char *format, ...) TR_PRINTF(2, 3);

#define tr_log_error(...) tr_log(TR_LOG_ERROR, __VA_ARGS__)
#define tr_log_warning(...) tr_log(TR_LOG_WARNING, __VA_ARGS__)
#define tr_log_info(...) tr_log(TR_LOG_INFO, __VA_ARGS__)
#define tr_log_debug(...) tr_log(TR_LOG_DEBUG, __VA_ARGS__)
