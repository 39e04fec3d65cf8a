#include "common/io/workers.h"

#include "common/base/log.h"
#include "common/base/memory.h"

#include <pthread.h>

struct tr_workers {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cds_list_head jobs;
	bool ending;
	struct tr_thread_hooks hooks;
	pthread_t *threads;
	size_t count;
};

static struct tr_job *wait_for_job(struct tr_workers *workers)
{
	struct tr_job *job = NULL;

	pthread_mutex_lock(&workers->lock);
	while (cds_list_empty(&workers->jobs) && !workers->ending)
		pthread_cond_wait(&workers->changed, &workers->lock);
	if (!cds_list_empty(&workers->jobs)) {
		job = cds_list_first_entry(&workers->jobs, struct tr_job, link);
		cds_list_del(&job->link);
	}
	pthread_mutex_unlock(&workers->lock);
	return job;
}

static void *run_worker(void *context)
{
	struct tr_workers *workers = context;

	pthread_setname_np(pthread_self(), "disk");
	if (workers->hooks.begin)
		workers->hooks.begin();
	for (struct tr_job *job; (job = wait_for_job(workers));) {
		job->work(job->context);
		tr_loop_post(job->loop, &job->task);
	}
	if (workers->hooks.end)
		workers->hooks.end();
	return NULL;
}

struct tr_workers *tr_workers_new(size_t count, struct tr_thread_hooks hooks)
{
	struct tr_workers *workers = tr_new(struct tr_workers);

	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->changed, NULL);
	CDS_INIT_LIST_HEAD(&workers->jobs);
	workers->hooks = hooks;
	workers->threads = tr_alloc(count, sizeof(pthread_t));
	workers->count = count;
	for (size_t i = 0; i < count; i++) {
		if (pthread_create(&workers->threads[i], NULL, run_worker, workers) != 0) {
			tr_log_error("cannot start a thread; raise the limit on processes");
			abort();
		}
	}
	return workers;
}

void tr_workers_free(struct tr_workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	workers->ending = true;
	pthread_cond_broadcast(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->count; i++)
		pthread_join(workers->threads[i], NULL);
	pthread_cond_destroy(&workers->changed);
	pthread_mutex_destroy(&workers->lock);
	free(workers->threads);
	free(workers);
}

static void finish_job(void *context)
{
	struct tr_job *job = context;

	tr_loop_release(job->loop);
	job->done(job->context);
}

void tr_workers_submit(struct tr_workers *workers, struct tr_loop *loop, struct tr_job *job)
{
	job->loop = loop;
	job->task = (struct tr_task){ .run = finish_job, .context = job };
	tr_loop_hold(loop);
	pthread_mutex_lock(&workers->lock);
	cds_list_add_tail(&job->link, &workers->jobs);
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->changed);
}
