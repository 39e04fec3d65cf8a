/* The library's lock, and what becomes of sessions in the child of a fork. */
#include "client/lib/internal.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int holder_cancel_state;
static struct tracerelay_session *sessions;

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static int fork_handlers_error;

static void take_lock(void)
{
	int cancel_state = 0;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	holder_cancel_state = cancel_state;
}

void tr_lib_unlock(void)
{
	int cancel_state = holder_cancel_state;

	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

/* A tracer in the child may go on filling the packet that its parent has open. */
static void make_private(void *memory, size_t size)
{
	(void)mmap(memory, size, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

/* While the child maps the file or has it open, the agent takes the parent to be alive. */
static void disown_sessions(void)
{
	for (struct tracerelay_session *session = sessions; session; session = session->next) {
		session->is_inherited = true;
		make_private(session->shared, sizeof(*session->shared));
		for (uint32_t i = 0; i < session->stream_count; i++)
			make_private(session->streams[i]->shared,
				     (size_t)tr_ring_stream_size(&session->streams[i]->shape));
		close(session->fd);
		if (session->request_fd >= 0)
			close(session->request_fd);
		session->fd = session->request_fd = -1;
	}
	sessions = NULL;
	tr_lib_unlock();
}

static void install_fork_handlers(void)
{
	fork_handlers_error = pthread_atfork(take_lock, tr_lib_unlock, disown_sessions);
}

void tr_lib_lock(void)
{
	pthread_once(&fork_handlers_once, install_fork_handlers);
	take_lock();
}

int tr_lib_remember(struct tracerelay_session *session)
{
	if (fork_handlers_error)
		return tr_lib_fail_system(fork_handlers_error, "prepare for", "fork()");
	session->next = sessions;
	sessions = session;
	return 0;
}

void tr_lib_forget(struct tracerelay_session *session)
{
	for (struct tracerelay_session **link = &sessions; *link; link = &(*link)->next)
		if (*link == session) {
			*link = session->next;
			return;
		}
}
