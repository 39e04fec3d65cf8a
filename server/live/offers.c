#include "server/live/offers.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "server/registry/catalog.h"

#include <string.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* An offer's id is its session's number times OFFER_KINDS, plus its kind. */
enum offer_kind {
	OFFER_LIVE,
	OFFER_DATED,
	OFFER_LATEST,
	OFFER_KINDS
};

struct run {
	struct tr_session *session;
	bool running;
	uint64_t second;
	unsigned repeat; /* how many of its name began earlier in that second */
	bool latest;
};

struct runs {
	struct run *items;
	size_t count;
};

static pthread_mutex_t viewers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tr_map viewers_by_offer;

void tr_offer_count_viewer(uint64_t id, bool attached)
{
	pthread_mutex_lock(&viewers_lock);
	uint32_t *count = tr_map_get(&viewers_by_offer, id);
	if (!count) {
		count = tr_new(uint32_t);
		tr_map_set(&viewers_by_offer, id, count);
	}
	*count = attached ? *count + 1 : *count - 1;
	if (*count == 0)
		free(tr_map_remove(&viewers_by_offer, id));
	pthread_mutex_unlock(&viewers_lock);
}

static uint32_t count_viewers(uint64_t id)
{
	pthread_mutex_lock(&viewers_lock);
	const uint32_t *entry = tr_map_get(&viewers_by_offer, id);
	uint32_t count = entry ? *entry : 0;
	pthread_mutex_unlock(&viewers_lock);
	return count;
}

static uint32_t count_streams(struct tr_session *session)
{
	struct tr_catalog *catalog = tr_session_catalog(session);

	if (!catalog)
		return 0;
	tr_catalog_lock(catalog);
	uint32_t count = (uint32_t)catalog->stream_count;
	tr_catalog_unlock(catalog);
	tr_catalog_put(catalog);
	return count;
}

/* A snapshot has no indexes to serve. */
static bool is_offered(const struct tr_session *session)
{
	return session->state > TR_SESSION_RECOVERING &&
	       !*session->description.opened.session_opened.snapshot_name;
}

static void collect(void *context, struct tr_session *session)
{
	struct runs *runs = context;

	if (is_offered(session))
		TR_APPEND(
			runs->items, runs->count,
			(struct run){ .session = tr_session_get(session),
				      .running = session->state != TR_SESSION_ENDED,
				      .second = session->description.received_at / NS_PER_SECOND });
}

static int compare_names(const struct run *first, const struct run *second)
{
	const struct tr_description *a = &first->session->description;
	const struct tr_description *b = &second->session->description;
	int hosts = strcmp(a->host, b->host);

	return hosts ? hosts : strcmp(a->opened.session_opened.name, b->opened.session_opened.name);
}

static int compare_ages(const struct run *first, const struct run *second)
{
	const struct tr_description *a = &first->session->description;
	const struct tr_description *b = &second->session->description;
	int times = COMPARE(a->received_at, b->received_at);

	return times ? times : strcmp(a->directory, b->directory);
}

static int by_name_then_age(const void *a, const void *b)
{
	int names = compare_names(a, b);

	return names ? names : compare_ages(a, b);
}

static int by_interest(const void *a, const void *b)
{
	int running = COMPARE(((const struct run *)b)->running, ((const struct run *)a)->running);

	return running ? running : compare_ages(b, a);
}

/* Viewers merge all the sessions of one name, so each run needs a name of its own. */
static void tell_apart(struct runs *runs)
{
	qsort(runs->items, runs->count, sizeof(*runs->items), by_name_then_age);
	for (size_t i = 0; i < runs->count; i++) {
		struct run *run = &runs->items[i];

		run->latest = i + 1 == runs->count || compare_names(run, run + 1) != 0;
		if (!run->latest && run[1].second == run->second)
			run[1].repeat = run->repeat + 1;
	}
}

static void offer(const struct run *run, enum offer_kind kind, const char *suffix,
		  tr_live_offer_visitor *visit, void *visitor)
{
	const struct tr_description *description = &run->session->description;
	const struct tr_session_opened *opened = &description->opened.session_opened;
	uint64_t id = run->session->number * OFFER_KINDS + kind;
	char name[TR_MAX_NAME + 32];

	tr_text_print(name, sizeof(name), "%s%s", opened->name, suffix);
	visit(visitor, &(struct tr_live_offer){ .id = id,
						.run = run->session->number,
						.host = description->host,
						.name = name,
						.format = opened->format,
						.period_us = opened->live_period_us,
						.viewers = count_viewers(id),
						.streams = count_streams(run->session) });
}

static void offer_run(const struct run *run, tr_live_offer_visitor *visit, void *visitor)
{
	struct tr_time_text time = tr_session_time_text(run->second);
	char dated[48];

	if (run->repeat > 0)
		tr_text_print(dated, sizeof(dated), "@%s-%u", time.text, run->repeat + 1);
	else
		tr_text_print(dated, sizeof(dated), "@%s", time.text);
	if (run->running)
		offer(run, OFFER_LIVE, "", visit, visitor);
	if (run->latest)
		offer(run, OFFER_LATEST, "@latest", visit, visitor);
	offer(run, OFFER_DATED, dated, visit, visitor);
}

void tr_offers_list(struct tr_registry *registry, tr_live_offer_visitor *visit, void *visitor)
{
	struct runs runs = { 0 };

	tr_sessions_visit(registry, collect, &runs);
	if (runs.count == 0)
		return;
	tell_apart(&runs);
	qsort(runs.items, runs.count, sizeof(*runs.items), by_interest);
	for (size_t i = 0; i < runs.count; i++) {
		if (i < TR_MAX_LISTED_SESSIONS)
			offer_run(&runs.items[i], visit, visitor);
		tr_session_put(runs.items[i].session);
	}
	free(runs.items);
}

struct tr_session *tr_offer_find(struct tr_registry *registry, uint64_t id, bool *replays)
{
	struct tr_session *session = tr_session_find_number(registry, id / OFFER_KINDS);

	*replays = id % OFFER_KINDS != OFFER_LIVE;
	if (session && is_offered(session))
		return session;
	tr_session_put(session);
	return NULL;
}
