#include "common/base/log.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define MAX_LINE 2048

static const char *program_name = "tracerelay";
static _Atomic enum tr_log_level threshold = TR_LOG_INFO;
static bool timestamped;

void tr_log_set_program(const char *program)
{
	program_name = program;
}

void tr_log_as_daemon(bool verbose)
{
	timestamped = true;
	tr_log_set_verbose(verbose);
}

void tr_log_set_verbose(bool verbose)
{
	threshold = verbose ? TR_LOG_DEBUG : TR_LOG_INFO;
}

static void print_timestamped(enum tr_log_level level, const char *text)
{
	static const char *const level_names[] = { "error", "warning", "info", "debug" };
	struct timespec now;
	struct tm calendar;
	char date[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &calendar));
	fprintf(stderr, "%s.%03ldZ %s: %s\n", date, now.tv_nsec / 1000000, level_names[level],
		text);
}

void tr_log(enum tr_log_level level, const char *format, ...)
{
	char raw[MAX_LINE];
	char escaped[MAX_LINE];
	va_list arguments;

	if (level > threshold)
		return;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	tr_text_escape(escaped, sizeof(escaped), raw);
	if (timestamped)
		print_timestamped(level, escaped);
	else
		fprintf(stderr, "%s: %s\n", program_name, escaped);
}
