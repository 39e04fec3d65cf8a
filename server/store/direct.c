#include "server/store/direct.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"

/* Below this, a request to the disk costs more than a copy into the cache. */
#define MIN_SIZE (64 * TR_KIB)

#define SAMPLE_NS (TR_SECOND_NS / 10)
#define CACHE_BYTES_PER_SECOND (512 * TR_MIB) /* about what the cache takes on one core */
#define HARMFUL_BACKLOG (6 * TR_MIB)
#define PAUSE_NS (10 * TR_SECOND_NS)

void tr_direct_init(struct tr_direct *direct)
{
	*direct = (struct tr_direct){ .enabled = true };
	pthread_mutex_init(&direct->lock, NULL);
}

void tr_direct_release(struct tr_direct *direct)
{
	pthread_mutex_destroy(&direct->lock);
}

bool tr_direct_is_advised(struct tr_direct *direct, uint64_t size, uint64_t now_ns)
{
	if (size < MIN_SIZE)
		return false;
	pthread_mutex_lock(&direct->lock);
	bool advised = direct->enabled && now_ns >= direct->paused_until_ns;
	pthread_mutex_unlock(&direct->lock);
	return advised;
}

void tr_direct_note(struct tr_direct *direct, uint64_t size, uint64_t began_ns, uint64_t ended_ns,
		    uint64_t backlog)
{
	pthread_mutex_lock(&direct->lock);
	direct->sample_bytes += size;
	direct->sample_ns += ended_ns - began_ns;
	if (direct->sample_ns >= SAMPLE_NS) {
		double rate =
			(double)direct->sample_bytes * TR_SECOND_NS / (double)direct->sample_ns;
		if (rate < CACHE_BYTES_PER_SECOND && backlog >= HARMFUL_BACKLOG)
			direct->paused_until_ns = ended_ns + PAUSE_NS;
		direct->sample_bytes = direct->sample_ns = 0;
	}
	pthread_mutex_unlock(&direct->lock);
}

void tr_direct_give_up(struct tr_direct *direct)
{
	pthread_mutex_lock(&direct->lock);
	bool is_news = direct->enabled;
	direct->enabled = false;
	pthread_mutex_unlock(&direct->lock);
	if (is_news)
		tr_log_info("the output folder's file system refuses direct writes; using the page "
			    "cache instead");
}
