/* The only label that is not fixed is the rule's name, so no trace can add a series. */
#include "client/tracker/metrics.h"

#include "common/base/memory.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <pthread.h>
#include <string.h>

#define NAME "tracerelay_track_"
#define MAX_CONNECTIONS 32U
#define IDLE_SECONDS 30U
#define FIRST_STEP 9 /* 1 us */
#define LAST_STEP 33 /* 100 s */

struct tr_metrics {
	struct MHD_Daemon *daemon;
	pthread_mutex_t lock;
	char *page;
};

static void print_heading(FILE *to, const char *name, const char *type, const char *help)
{
	fprintf(to, "# HELP " NAME "%s %s\n# TYPE " NAME "%s %s\n", name, help, name, type);
}

static double seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

static void print_progress(FILE *to, const struct tr_progress *progress)
{
	print_heading(to, "events_total", "counter", "Events read.");
	fprintf(to, NAME "events_total %" PRIu64 "\n", progress->events);
	print_heading(to, "losses_total", "counter",
		      "Gaps, and runs of discarded events or packets.");
	fprintf(to, NAME "losses_total %" PRIu64 "\n", progress->losses);
	print_heading(to, "trace_time_seconds", "gauge",
		      "How far the traces are read, since 1970.");
	fprintf(to, NAME "trace_time_seconds %.3f\n", seconds((uint64_t)progress->time));
	print_heading(to, "link_up", "gauge", "Whether the relay is connected.");
	fprintf(to, NAME "link_up %d\n", progress->link_up);
}

static void print_histogram(FILE *to, const char *rule, const struct tr_histogram *delays)
{
	struct tr_buckets buckets = tr_histogram_buckets(delays);
	uint64_t count = 0;

	for (size_t step = 0; step <= LAST_STEP; step++) {
		count += buckets.counts[step];
		if (step >= FIRST_STEP)
			fprintf(to,
				NAME "delay_seconds_bucket{rule=\"%s\",le=\"%g\"} %" PRIu64 "\n",
				rule, seconds(tr_histogram_step(step)), count);
	}
	fprintf(to, NAME "delay_seconds_bucket{rule=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", rule,
		delays->count);
	fprintf(to, NAME "delay_seconds_sum{rule=\"%s\"} %.9f\n", rule, seconds(delays->sum));
	fprintf(to, NAME "delay_seconds_count{rule=\"%s\"} %" PRIu64 "\n", rule, delays->count);
}

static void print_percentiles(FILE *to, const char *rule, const struct tr_histogram *delays)
{
	static const unsigned permilles[] = { 500, 990, 999, 1000 };

	for (size_t i = 0; delays->count > 0 && i < TR_COUNT(permilles); i++)
		fprintf(to, NAME "delay_percentile_seconds{rule=\"%s\",percentile=\"%g\"} %.9f\n",
			rule, permilles[i] / 10.0,
			seconds(tr_histogram_permille(delays, permilles[i])));
}

/* One without help is a further series of the one before. */
struct series {
	const char *name;
	const char *label;
	uint64_t value;
	const char *help;
};

/* Returns one without a name after the last. */
static struct series series_at(const struct tr_standing *standing, size_t position)
{
	const struct tr_tally *tally = standing->tally;
	const struct series all[] = {
		{ "open_pairs", "", tally->open, "Begins that wait for their end." },
		{ "begins_total", ",outcome=\"tracked\"", tally->tracked,
		  "Begins, by what was done with them." },
		{ "begins_total", ",outcome=\"skipped\"", tally->skipped, NULL },
		{ "begins_total", ",outcome=\"refused\"", tally->refused, NULL },
		{ "dropped_total", ",reason=\"replaced\"", tally->replaced,
		  "Tracked begins that were dropped without an alert." },
		{ "dropped_total", ",reason=\"cancelled\"", tally->cancelled, NULL },
		{ "unmatched_ends_total", "", tally->unmatched, "Ends without a begin." },
		{ "doubtful_pairs_total", "", tally->doubtful, "Pairs that span lost events." },
		{ "alerts_total", ",kind=\"slow\"", tally->alerts[TR_ALERT_SLOW], "Alerts." },
		{ "alerts_total", ",kind=\"timeout\"", tally->alerts[TR_ALERT_TIMEOUT], NULL },
		{ "alerts_total", ",kind=\"expired\"", tally->alerts[TR_ALERT_EXPIRED], NULL },
		{ "actions_total", "", standing->actions->started,
		  "Commands and snapshots that were started." },
		{ "actions_failed_total", "", standing->actions->failed,
		  "Started actions that failed." },
		{ "actions_suppressed_total", "", standing->actions->suppressed,
		  "Actions that the rate limit held back." },
		{ 0 },
	};

	return all[position];
}

static void print_rules(FILE *to, const struct tr_standing *standings, size_t count)
{
	struct series series;

	print_heading(to, "delay_seconds", "histogram", "Time from a begin to its end.");
	for (size_t i = 0; i < count; i++)
		print_histogram(to, standings[i].rule->name, &standings[i].tally->delays);
	print_heading(to, "delay_percentile_seconds", "gauge",
		      "Percentiles of all delays so far; 100 is the longest.");
	for (size_t i = 0; i < count; i++)
		print_percentiles(to, standings[i].rule->name, &standings[i].tally->delays);
	for (size_t position = 0; (series = series_at(standings, position)).name; position++) {
		if (series.help)
			print_heading(to, series.name, position == 0 ? "gauge" : "counter",
				      series.help);
		for (size_t i = 0; i < count; i++)
			fprintf(to, NAME "%s{rule=\"%s\"%s} %" PRIu64 "\n", series.name,
				standings[i].rule->name, series.label,
				series_at(&standings[i], position).value);
	}
}

void tr_metrics_publish(struct tr_metrics *metrics, const struct tr_progress *progress,
			const struct tr_standing *standings, size_t count)
{
	char *page = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&page, &size);

	if (!stream)
		abort();
	print_progress(stream, progress);
	print_rules(stream, standings, count);
	fclose(stream);
	pthread_mutex_lock(&metrics->lock);
	free(metrics->page);
	metrics->page = page;
	pthread_mutex_unlock(&metrics->lock);
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);

	if (!response) {
		free(text);
		return MHD_NO;
	}
	MHD_add_response_header(response, "Content-Type",
				"text/plain; version=0.0.4; charset=utf-8");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");
	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *body,
				  size_t *body_size, void **request)
{
	struct tr_metrics *metrics = context;

	(void)version;
	(void)body;
	(void)body_size;
	(void)request;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, tr_strdup("Use GET.\n"));
	if (strcmp(url, "/metrics") != 0)
		return reply(connection, MHD_HTTP_NOT_FOUND,
			     tr_strdup("The only page is /metrics.\n"));
	pthread_mutex_lock(&metrics->lock);
	char *page = tr_strdup(metrics->page);
	pthread_mutex_unlock(&metrics->lock);
	return reply(connection, MHD_HTTP_OK, page);
}

struct tr_metrics *tr_metrics_start(struct tr_port *port, struct tr_error *err)
{
	if (!tr_port_open(port, err))
		return NULL;
	struct tr_metrics *metrics = tr_new(struct tr_metrics);

	pthread_mutex_init(&metrics->lock, NULL);
	metrics->page = tr_strdup("");
	metrics->daemon = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, metrics,
		MHD_OPTION_LISTEN_SOCKET, port->fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (metrics->daemon)
		return metrics;
	tr_error_set_errno(err, "cannot serve the metrics");
	tr_metrics_stop(metrics);
	return NULL;
}

void tr_metrics_stop(struct tr_metrics *metrics)
{
	if (!metrics)
		return;
	if (metrics->daemon)
		MHD_stop_daemon(metrics->daemon);
	pthread_mutex_destroy(&metrics->lock);
	free(metrics->page);
	free(metrics);
}
