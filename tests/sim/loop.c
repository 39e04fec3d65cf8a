/* Stands in for common/io/loop.h and workers.h, and for the time of day. */
#include "common/io/workers.h"
#include "tests/sim/dice.h"
#include "tests/sim/process.h"

#include <time.h>

#define USUAL_JOB_MS 8

struct tr_loop {
	struct sim_event turn;
	struct cds_list_head posted;
	struct cds_list_head on_stop;
	struct tr_task stop;
};

struct tr_timer {
	struct sim_event event;
};

struct running_job {
	struct sim_event event;
	struct tr_job *job;
};

__typeof__(clock_gettime) __wrap_clock_gettime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	(void)clock;
	*now = (struct timespec){ (time_t)(SIM_EPOCH + sim_now / 1000),
				  (long)(sim_now % 1000) * 1000000 };
	return 0;
}

static void enqueue(struct cds_list_head *list, struct tr_task *task)
{
	if (!task->queued)
		cds_list_add_tail(&task->link, list);
	task->queued = true;
}

/* One task at a time, so that timers, sockets and workers can come between any two. */
static void take_turn(void *context)
{
	struct tr_loop *loop = context;

	if (cds_list_empty(&loop->posted))
		return;
	struct tr_task *task = cds_list_first_entry(&loop->posted, struct tr_task, link);
	tr_loop_cancel(loop, task);
	task->run(task->context);
	if (!cds_list_empty(&loop->posted))
		sim_schedule(&loop->turn, 0);
}

static void begin_stopping(void *context)
{
	struct tr_loop *loop = context;

	loop->turn.process->stopping = true;
	cds_list_splice(&loop->on_stop, loop->posted.prev);
	CDS_INIT_LIST_HEAD(&loop->on_stop);
}

struct tr_loop *tr_loop_new(size_t number)
{
	struct tr_loop *loop = tr_new(struct tr_loop);

	(void)number;
	loop->turn = (struct sim_event){ sim_running, take_turn, .context = loop };
	loop->stop = (struct tr_task){ .run = begin_stopping, .context = loop };
	CDS_INIT_LIST_HEAD(&loop->posted);
	CDS_INIT_LIST_HEAD(&loop->on_stop);
	return loop;
}

void tr_loop_free(struct tr_loop *loop)
{
	free(loop);
}

void tr_loop_stop(struct tr_loop *loop)
{
	tr_loop_post(loop, &loop->stop);
}

bool tr_loop_is_stopping(const struct tr_loop *loop)
{
	return loop->turn.process->stopping;
}

struct tr_loop *tr_loop_current(void)
{
	return sim_running->loop;
}

uint64_t tr_loop_now_ms(const struct tr_loop *loop)
{
	(void)loop;
	return sim_now;
}

void tr_loop_post(struct tr_loop *loop, struct tr_task *task)
{
	enqueue(&loop->posted, task);
	if (!loop->turn.pending)
		sim_schedule(&loop->turn, sim_one_in(8));
}

void tr_loop_on_stop(struct tr_loop *loop, struct tr_task *task)
{
	if (tr_loop_is_stopping(loop))
		tr_loop_post(loop, task);
	else
		enqueue(&loop->on_stop, task);
}

void tr_loop_cancel(struct tr_loop *loop, struct tr_task *task)
{
	(void)loop;
	if (task->queued)
		cds_list_del(&task->link);
	task->queued = false;
}

struct uv_loop_s *tr_loop_uv(struct tr_loop *loop)
{
	(void)loop;
	return NULL;
}

struct tr_timer *tr_timer_new(struct tr_loop *loop, tr_callback *callback, void *context)
{
	struct tr_timer *timer = tr_new(struct tr_timer);

	timer->event = (struct sim_event){ loop->turn.process, callback, .context = context };
	return timer;
}

void tr_timer_start(struct tr_timer *timer, uint64_t delay_ms)
{
	sim_schedule(&timer->event, delay_ms);
}

void tr_timer_stop(struct tr_timer *timer)
{
	sim_cancel(&timer->event);
}

bool tr_timer_is_running(const struct tr_timer *timer)
{
	return timer->event.pending;
}

void tr_timer_free(struct tr_timer *timer)
{
	if (timer)
		tr_timer_stop(timer);
	free(timer);
}

static uint64_t job_delay(void)
{
	return sim_up_to(sim_one_in(8) ? sim_running->slowest_job_ms : USUAL_JOB_MS) - 1;
}

static void finish_job(void *context)
{
	struct running_job *running = context;
	struct tr_job *job = running->job;

	free(running);
	job->task = (struct tr_task){ .run = job->done, .context = job->context };
	tr_loop_post(job->loop, &job->task);
}

static void do_job(void *context)
{
	struct running_job *running = context;

	running->job->work(running->job->context);
	running->event.run = finish_job;
	sim_schedule(&running->event, job_delay());
}

void tr_workers_submit(struct tr_workers *workers, struct tr_loop *loop, struct tr_job *job)
{
	struct running_job *running = tr_new(struct running_job);

	(void)workers;
	job->loop = loop;
	*running = (struct running_job){ { sim_running, do_job, .context = running }, job };
	sim_schedule(&running->event, job_delay());
}
