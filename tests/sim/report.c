#include "tests/sim/report.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "tests/sim/process.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

bool sim_verbose;
static char advice[128];

static void advise(void)
{
	if (write(STDOUT_FILENO, advice, strlen(advice)) < 0)
		_exit(EXIT_FAILURE);
}

static void on_crash(int signal_number)
{
	advise();
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

static void watch_for_crashes(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGABRT, on_crash);
#ifdef __SANITIZE_ADDRESS__
	__sanitizer_set_death_callback(advise);
#else
	signal(SIGSEGV, on_crash);
#endif
}

void sim_report_seed(uint64_t seed)
{
	if (!*advice)
		watch_for_crashes();
	tr_text_print(advice, sizeof(advice),
		      "seed %" PRIu64 " failed; replay it with --seed %" PRIu64 " --verbose\n",
		      seed, seed);
}

static void print_line(const char *kind, const char *format, va_list arguments) TR_PRINTF(2, 0);
static void print_line(const char *kind, const char *format, va_list arguments)
{
	printf("%4" PRIu64 ".%03" PRIu64 " %-5s %s", sim_now / 1000, sim_now % 1000,
	       sim_running ? sim_running->name : "", kind);
	vprintf(format, arguments);
	putchar('\n');
}

void sim_print(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line("", format, arguments);
	va_end(arguments);
}

void sim_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line("FAILED: ", format, arguments);
	va_end(arguments);
	fflush(stdout);
	advise();
	_exit(EXIT_FAILURE);
}

void tr_log(enum tr_log_level level, const char *format, ...)
{
	static const char *const kinds[] = { "error: ", "warning: ", "info: ", "debug: " };
	va_list arguments;

	if (!sim_verbose)
		return;
	va_start(arguments, format);
	print_line(kinds[level], format, arguments);
	va_end(arguments);
}

void tr_log_about(struct tr_subject subject, enum tr_log_level level, const char *format, ...)
{
	char message[2048];
	va_list arguments;

	if (!sim_verbose)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	tr_log(level, "%s: %s", subject.session ? subject.session : "-", message);
}

void tr_log_set_program(const char *program)
{
	(void)program;
}

void tr_log_as_daemon(bool verbose)
{
	(void)verbose;
}
