#include "tests/sim/process.h"

#include "tests/sim/descriptors.h"
#include "tests/sim/disk.h"
#include "tests/sim/heap.h"
#include "tests/sim/report.h"

#include <setjmp.h>

#define RETRY_START_MS 1000
#define MAX_EVENTS 5000000

uint64_t sim_now;
struct sim_process *sim_running;

static CDS_LIST_HEAD(events); /* the soonest first */
static uint64_t events_run;
static jmp_buf on_death;

void sim_cancel(struct sim_event *event)
{
	if (!event->pending)
		return;
	cds_list_del(&event->link);
	event->pending = false;
	if (event->process)
		event->process->pending_events--;
}

void sim_schedule(struct sim_event *event, uint64_t delay_ms)
{
	struct cds_list_head *before = &events;

	sim_cancel(event);
	event->due = sim_now + delay_ms;
	while (before->next != &events &&
	       cds_list_entry(before->next, struct sim_event, link)->due <= event->due)
		before = before->next;
	cds_list_add(&event->link, before);
	event->pending = true;
	if (event->process)
		event->process->pending_events++;
}

void sim_reset_clock(void)
{
	while (!cds_list_empty(&events))
		sim_cancel(cds_list_first_entry(&events, struct sim_event, link));
	sim_now = 0;
	events_run = 0;
}

void sim_call(struct sim_process *process, tr_callback *run, void *context)
{
	sim_running = sim_heap_owner = process;
	if (setjmp(on_death) == 0)
		run(context);
	sim_running = sim_heap_owner = NULL;
}

static void restart(void *context)
{
	sim_start(context);
}

static void bury(struct sim_process *process, bool silently)
{
	struct sim_event *event = NULL;
	struct sim_event *next = NULL;

	process->alive = process->stopping = false;
	process->life++;
	process->frozen_until = 0;
	process->loop = NULL;
	sim_descriptors_close_all(process, silently);
	cds_list_for_each_entry_safe(event, next, &events, link)
		if (event->process == process)
			sim_cancel(event);
	sim_heap_free_all(process);
	process->restart = (struct sim_event){ .run = restart, .context = process };
	if (process->downtime_ms > 0)
		sim_schedule(&process->restart, process->downtime_ms);
}

void sim_kill(struct sim_process *process, bool by_power_loss)
{
	sim_heap_owner = NULL;
	if (process->alive)
		bury(process, by_power_loss);
	if (by_power_loss)
		sim_disk_lose_power(process->disk);
	if (process == sim_running)
		longjmp(on_death, 1);
}

static void begin(void *context)
{
	struct sim_process *process = context;

	sim_trace("starts");
	process->loop = tr_loop_new(0);
	if (process->begin())
		return;
	process->downtime_ms = RETRY_START_MS;
	sim_kill(process, false);
}

void sim_start(struct sim_process *process)
{
	sim_cancel(&process->restart);
	process->alive = true;
	process->life++;
	sim_call(process, begin, process);
}

void sim_stop(struct sim_process *process)
{
	if (process->alive)
		tr_loop_stop(process->loop);
}

static void end(void *context)
{
	struct sim_process *process = context;

	process->end();
	tr_loop_free(process->loop);
	sim_trace("has ended");
	sim_require(process->memory.count == 0, "%zu allocations leaked", process->memory.count);
	sim_require(sim_descriptors_count(process) == 0, "descriptors leaked");
	sim_kill(process, false);
}

static void run_in_process(struct sim_event *event)
{
	struct sim_process *process = event->process;

	if (process->frozen_until > sim_now) {
		sim_schedule(event, process->frozen_until - sim_now);
		return;
	}
	sim_call(process, event->run, event->context);
	if (process->stopping && process->pending_events == 0)
		sim_call(process, end, process);
}

bool sim_step(uint64_t deadline)
{
	if (cds_list_empty(&events))
		return false;
	struct sim_event *event = cds_list_first_entry(&events, struct sim_event, link);
	if (event->due > deadline)
		return false;
	sim_require(++events_run < MAX_EVENTS, "something spins without getting anywhere");
	sim_cancel(event);
	sim_now = event->due;
	if (event->process)
		run_in_process(event);
	else
		event->run(event->context);
	return true;
}

void sim_enter_call(enum sim_call call)
{
	struct sim_trap *trap = &sim_running->trap;

	if ((trap->calls & call) && --trap->countdown == 0) {
		trap->calls = 0;
		trap->run(trap->context);
	}
}
