#include "client/tracker/steps.h"

#include "common/base/memory.h"

/*
 * On one host a rule goes by that host's clock, and only that host's items advance it. So neither
 * an offset nor a link that is down can change its alerts.
 */
static uint32_t lane_of(const struct tr_duty *duty, const struct tr_mark *mark)
{
	return duty->rule->across_hosts ? 0 : mark->witness->host_number;
}

static int64_t lane_time(const struct tr_duty *duty, const struct tr_mark *mark)
{
	return duty->rule->across_hosts ? mark->relay_time : mark->own_time;
}

/* The most overdue goes first, so that the order of alerts does not depend on the beacons. */
static void advance(struct tr_steps *steps, const struct tr_mark *mark)
{
	steps->time = TR_MAX(steps->time, mark->relay_time);
	for (;;) {
		struct tr_duty *first = NULL;
		int64_t most_overdue = 0;

		for (size_t i = 0; i < steps->duty_count; i++) {
			struct tr_duty *duty = steps->duties[i];
			int64_t overdue = lane_time(duty, mark) -
					  tr_pairing_deadline(duty->pairing, lane_of(duty, mark));

			if (overdue > most_overdue) {
				first = duty;
				most_overdue = overdue;
			}
		}
		if (!first)
			return;
		tr_pairing_advance(first->pairing, lane_of(first, mark),
				   lane_time(first, mark) - most_overdue + 1);
	}
}

static void take_step(const struct tr_step *step)
{
	const struct tr_mark *mark = &step->mark;
	struct tr_moment moment = { lane_time(step->duty, mark), mark->own_time, mark->witness };
	struct tr_pairing *pairing = step->duty->pairing;
	uint32_t lane = lane_of(step->duty, mark);

	if (step->kind == TR_SIDE_BEGIN)
		tr_pairing_begin(pairing, lane, &step->key, &moment);
	else if (step->kind == TR_SIDE_END)
		tr_pairing_end(pairing, lane, &step->key, &moment);
	else
		tr_pairing_cancel(pairing, lane, &step->key);
}

void tr_steps_settle(struct tr_steps *steps)
{
	for (size_t i = 0; i < steps->count; i++) {
		advance(steps, &steps->batch[i].mark);
		if (steps->batch[i].duty)
			take_step(&steps->batch[i]);
	}
	steps->count = 0;
}

void tr_steps_add(struct tr_steps *steps, const struct tr_mark *mark, const struct tr_match *match,
		  const bt_event *event)
{
	struct tr_step *step = &steps->batch[steps->count++];

	step->mark = *mark;
	step->duty = NULL;
	if (match && tr_match_read(match, event, &step->key)) {
		step->duty = steps->duties[match->rule];
		step->kind = match->kind;
		tr_pairing_expect(step->duty->pairing, lane_of(step->duty, mark), &step->key);
	}
	if (steps->count == TR_STEPS_PER_BATCH)
		tr_steps_settle(steps);
}

void tr_steps_lose(struct tr_steps *steps, const struct tr_mark *until)
{
	tr_steps_settle(steps);
	for (size_t i = 0; i < steps->duty_count; i++) {
		const struct tr_duty *duty = steps->duties[i];

		tr_pairing_lose(duty->pairing, lane_of(duty, until), lane_time(duty, until));
	}
}
