#include "client/top/screen.h"

#include "common/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* The other screen, no cursor, and long lines cut off. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define CLEAR "\033[H\033[J"
#define USUAL_LINES 24

static struct termios given;
static bool has_keys;

static void switch_to(const char *sequence, const struct termios *modes)
{
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, modes);
	while (write(STDOUT_FILENO, sequence, strlen(sequence)) < 0 && errno == EINTR)
		continue;
}

static void enter(void)
{
	struct termios keys = given;

	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	switch_to(ENTER, &keys);
}

static void handle(int number, void (*handler)(int number))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_NODEFER | SA_RESTART };

	sigaction(number, &action, NULL);
}

/* The program may be waiting for a daemon, so this cannot be left to its loop. */
static void on_signal(int number)
{
	int code = errno;

	switch_to(LEAVE, &given);
	handle(number, SIG_DFL);
	raise(number);
	/* It was SIGTSTP, and this is after the SIGCONT. */
	handle(number, on_signal);
	enter();
	errno = code;
}

static void on_resize(int number)
{
	(void)number; /* It only has to interrupt the wait. */
}

static void handle_all(void (*handler)(int number))
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGTSTP };

	for (size_t i = 0; i < TR_COUNT(numbers); i++)
		handle(numbers[i], handler);
}

bool tr_screen_open(void)
{
	static char picture[64 * TR_KIB]; /* One write, so that it does not flicker. */
	const char *kind = getenv("TERM");

	if (!isatty(STDOUT_FILENO) || !kind || strcmp(kind, "dumb") == 0)
		return false;
	has_keys = tcgetattr(STDIN_FILENO, &given) == 0;
	setvbuf(stdout, picture, _IOFBF, sizeof(picture));
	handle_all(on_signal);
	handle(SIGWINCH, on_resize);
	enter();
	return true;
}

void tr_screen_close(void)
{
	fflush(stdout);
	switch_to(LEAVE, &given);
	handle_all(SIG_DFL);
}

size_t tr_screen_clear(void)
{
	struct winsize size = { 0 };

	fputs(CLEAR, stdout);
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	/* A line break in the last line would scroll. */
	return (size_t)(size.ws_row > 0 ? size.ws_row : USUAL_LINES) - 1;
}

bool tr_screen_wait(uint64_t ms)
{
	struct pollfd keys = { STDIN_FILENO, POLLIN, 0 };
	char typed[64];

	if (poll(&keys, has_keys, (int)ms) <= 0)
		return true;
	ssize_t count = read(STDIN_FILENO, typed, sizeof(typed));
	return count > 0 && !memchr(typed, 'q', (size_t)count) &&
	       !memchr(typed, 'Q', (size_t)count);
}
