#include "client/web/child.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/io/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_SIZE (64 * TR_KIB)
#define GRACE_MS 2000
#define GRACE_STEP_MS 5
#define CANNOT_RUN 127

struct tr_child {
	pid_t pid; /* 0 once it is reaped */
	int output;
	int messages;
	int browser;
	bool has_spoken;
	char command[16];
};

/* Without TRACERELAY_*, which could give a child options that the dashboard did not choose. */
static char **make_environment(void)
{
	char **kept = NULL;
	size_t count = 0;

	for (char **variable = environ; *variable; variable++)
		if (!tr_text_starts_with(*variable, "TRACERELAY_"))
			TR_APPEND(kept, count, *variable);
	TR_APPEND(kept, count, NULL);
	return kept;
}

/*
 * posix_spawn() cannot ask for a signal at the parent's death, without which a killed dashboard
 * would leave idle viewers behind. Other threads hold locks, so this only makes system calls.
 */
static _Noreturn void become(char *const *argv, char *const *environment, pid_t parent, int output,
			     int messages)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigset_t no_signals;

	sigemptyset(&no_signals);
	/* In a group of its own, so that Ctrl-C does not pass for the end of its output. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && setpgid(0, 0) == 0 &&
	    dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(messages, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &no_signals, NULL) == 0)
		execve("/proc/self/exe", argv, environment);
	_exit(CANNOT_RUN);
}

struct tr_child *tr_child_start(char *const *argv, int browser, struct tr_error *err)
{
	char **environment = make_environment();
	int output[2] = { -1, -1 };
	int messages[2] = { -1, -1 };
	pid_t parent = getpid();
	pid_t pid = pipe2(output, O_CLOEXEC) == 0 && pipe2(messages, O_CLOEXEC) == 0 ? fork() : -1;

	if (pid == 0)
		become(argv, environment, parent, output[1], messages[1]);
	if (pid < 0)
		tr_error_set_errno(err, "cannot run `tracerelay %s`", argv[1]);
	free(environment);
	tr_fs_close(output[1]);
	tr_fs_close(messages[1]);

	struct tr_child *child = tr_new(struct tr_child);
	*child = (struct tr_child){ TR_MAX(pid, 0), output[0], messages[0], .browser = browser };
	tr_text_print(child->command, sizeof(child->command), "%s", argv[1]);
	if (pid > 0)
		return child;
	tr_child_free(child);
	return NULL;
}

/* Returns whether bytes came. Closes the pipe at its end. */
static bool drain(int *fd, struct tr_buffer *into)
{
	ssize_t size = read(*fd, tr_buffer_reserve(into, READ_SIZE), READ_SIZE);

	if (size > 0) {
		tr_buffer_commit(into, (size_t)size);
	} else if (size == 0 || errno != EINTR) {
		close(*fd);
		*fd = -1;
	}
	return size > 0;
}

/* Gives the child a moment to tidy up. Returns its status as waitpid() does. */
static int reap(struct tr_child *child)
{
	int status = 0;

	for (int waited = 0; waitpid(child->pid, &status, WNOHANG) == 0; waited += GRACE_STEP_MS) {
		if (waited >= GRACE_MS)
			kill(child->pid, SIGKILL);
		poll(NULL, 0, GRACE_STEP_MS);
	}
	child->pid = 0;
	return status;
}

static enum tr_child_state conclude(struct tr_child *child, struct tr_buffer *messages)
{
	int status = reap(child);
	char reason[256] = "";

	if (WIFSIGNALED(status))
		tr_text_print(reason, sizeof(reason),
			      "\n`tracerelay %s` was ended by signal %d (%s); the trace may be "
			      "damaged\n",
			      child->command, WTERMSIG(status), strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status) == 0)
		return TR_CHILD_SUCCEEDED;
	else if (!child->has_spoken)
		tr_text_print(reason, sizeof(reason), "`tracerelay %s` failed with status %d\n",
			      child->command, WEXITSTATUS(status));
	tr_put(messages, reason, strlen(reason));
	return TR_CHILD_FAILED;
}

enum tr_child_state tr_child_read(struct tr_child *child, struct tr_buffer *output,
				  struct tr_buffer *messages)
{
	struct pollfd watched[] = {
		{ child->browser, .events = POLLRDHUP },
		{ child->output, .events = POLLIN },
		{ child->messages, .events = POLLIN },
	};

	if (child->output < 0 && child->messages < 0)
		return conclude(child, messages);
	if (poll(watched, TR_COUNT(watched), -1) < 0)
		return errno == EINTR ? TR_CHILD_RUNNING : TR_CHILD_UNWANTED;
	if (watched[0].revents)
		return TR_CHILD_UNWANTED;
	if (watched[1].revents)
		drain(&child->output, output);
	if (watched[2].revents && drain(&child->messages, messages))
		child->has_spoken = true;
	return TR_CHILD_RUNNING;
}

void tr_child_free(struct tr_child *child)
{
	if (!child)
		return;
	/* First, so that a child that is blocked in a write wakes up. */
	tr_fs_close(child->output);
	tr_fs_close(child->messages);
	if (child->pid > 0) {
		kill(child->pid, SIGTERM);
		reap(child);
	}
	free(child);
}
