#include "tests/sim/source.h"

#include "tests/sim/dice.h"
#include "tests/sim/heap.h"
#include "tests/sim/hosts.h"
#include "tests/sim/report.h"

#include <inttypes.h>

#define POLL_MS 200
#define GRACE_MS 2000 /* past --stop-wait */
#define LONGEST_BURST 12

static const char *name_of(const struct sim_source *source)
{
	return source->session->script.items[0].session_opened.name;
}

/* The script is rewritten to end here, if that is sooner. */
static void close_sink(struct sim_source *source)
{
	struct sim_session *session = source->session;
	struct tr_records *script = &session->script;
	struct tr_sink *sink = source->sink;

	if (session->put + 1 < script->count) {
		SIM_OUTSIDE_PROCESS;
		while (script->count > session->put)
			tr_record_release(&script->items[--script->count]);
		script->items[script->count++] =
			(struct tr_record){ TR_RECORD_SESSION_CLOSED, .session_closed = { true } };
	}
	sim_trace("%s closes after %zu records", name_of(source), session->put);
	sim_cancel(&source->play);
	sim_cancel(&source->poll);
	tr_loop_cancel(source->process->loop, &source->stop);
	source->sink = NULL;
	sink->ops->close(sink, script->items[session->put++].session_closed.cut_short);
}

static void on_stop(void *context)
{
	close_sink(context);
}

static void poll_ticket(void *context)
{
	struct sim_source *source = context;
	uint64_t waited_ms = sim_now - source->ticket_at;

	if (!source->sink->ops->is_settled(source->sink, source->ticket)) {
		sim_require(source->session->plain ||
				    waited_ms + POLL_MS <= sim_stop_wait_ms() + GRACE_MS,
			    "a ticket has not settled after %" PRIu64 " ms", waited_ms);
		sim_schedule(&source->poll, sim_up_to(POLL_MS));
		return;
	}
	sim_trace("%s has %zu records settled", name_of(source), source->ticket_count);
	if (!source->sink->failure)
		sim_session_settle(source->session, source->ticket_count);
	if (source->waits_for_ticket)
		sim_schedule(&source->play, 0);
	source->waits_for_ticket = false;
}

static void ask_for_ticket(struct sim_source *source)
{
	source->ticket = source->sink->ops->settle(source->sink);
	source->ticket_at = sim_now;
	source->ticket_count = source->session->put;
	source->waits_for_ticket = sim_one_in(2);
	sim_schedule(&source->poll, 0);
}

static void put_next(struct sim_source *source)
{
	const struct tr_record *record = &source->session->script.items[source->session->put++];
	struct tr_sink *sink = source->sink;
	struct tr_error err;

	sim_require(tr_record_check(record, &err), "the script is at fault: %s", err.text);
	sink->ops->put(sink, record);
	if (record->kind == TR_RECORD_PACKET && sim_one_in(8))
		sink->ops->put(sink, &(struct tr_record){
					     TR_RECORD_BEACON, record->stream,
					     .beacon = { record->packet.index.class_id,
							 record->packet.index.end_time + 1 } });
}

static void play(void *context)
{
	struct sim_source *source = context;
	struct sim_session *session = source->session;

	if (source->sink->failure) {
		sim_require(source->process->disk->has_failed, "the sink failed without cause: %s",
			    source->sink->failure->text);
		session->sink_failed = true;
	}
	if (session->sink_failed || session->put + 1 == session->script.count) {
		close_sink(source);
		return;
	}
	for (uint64_t burst = sim_up_to(LONGEST_BURST);
	     burst > 0 && session->put + 1 < session->script.count; burst--) {
		source->waits_for_room = source->sink->ops->is_full(source->sink);
		if (source->waits_for_room)
			return;
		put_next(source);
	}
	if (!source->poll.pending && sim_one_in(8))
		ask_for_ticket(source);
	if (!source->waits_for_ticket)
		sim_schedule(&source->play, sim_below(2 * source->pause_ms + 1));
}

static void on_change(void *context)
{
	struct sim_source *source = context;

	if (source->waits_for_room || source->sink->failure)
		sim_schedule(&source->play, 0);
	source->waits_for_room = false;
}

static void open_sink(void *context)
{
	struct sim_source *source = context;
	struct sim_session *session = source->session;
	struct tr_sink_factory sinks = sim_sinks_of(source->process);
	struct tr_error err;

	source->life = source->process->life;
	session->put = 1;
	sim_ledger.opening = session;
	source->sink = sinks.open(sinks.context, "a source",
				  &session->script.items[0].session_opened, &err);
	sim_ledger.opening = NULL;
	sim_require(source->sink, "the sink did not open: %s", err.text);
	source->sink->on_change = on_change;
	source->sink->source = source;
	tr_loop_on_stop(source->process->loop, &source->stop);
	sim_schedule(&source->play, sim_below(source->pause_ms + 1));
}

static void try_to_open(void *context)
{
	struct sim_source *source = context;
	struct sim_process *process = source->process;

	if (process->alive && !process->stopping && process->frozen_until <= sim_now)
		sim_call(process, open_sink, source);
	else
		sim_schedule(&source->open, POLL_MS);
}

void sim_source_start(struct sim_source *source, struct sim_session *session, uint64_t delay_ms,
		      uint64_t duration_ms)
{
	struct sim_process *process = session->plain ? &sim_relay : &sim_agent;

	*source = (struct sim_source){
		.session = session,
		.process = process,
		.pause_ms = duration_ms * LONGEST_BURST / 4 / session->script.count,
		.open = { .run = try_to_open, .context = source },
		.play = { process, play, .context = source },
		.poll = { process, poll_ticket, .context = source },
		.stop = { .run = on_stop, .context = source },
	};
	sim_schedule(&source->open, delay_ms);
}

bool sim_source_is_over(const struct sim_source *source)
{
	return source->life > 0 && (!source->sink || source->life != source->process->life);
}

bool sim_source_was_undisturbed(const struct sim_source *source)
{
	const struct sim_disk *disk = source->process->disk;
	bool only_ran_out_of_space = !disk->has_failed_otherwise;

	return source->life == source->process->life &&
	       (source->session->plain ? only_ran_out_of_space : !disk->has_dropped_data);
}
