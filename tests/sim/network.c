#include "tests/sim/network.h"

#include "common/io/dial.h"
#include "tests/sim/descriptors.h"
#include "tests/sim/dice.h"
#include "tests/sim/heap.h"
#include "tests/sim/kernel.h"

#include "common/base/buffer.h"

#include <errno.h>
#include <string.h>

#define DIAL_TIMEOUT_MS 5000
#define MIN_WINDOW (4 * TR_KIB)

/* One end of a connection, with what is on its way there. */
struct end {
	struct end *peer;
	struct tr_buffer incoming;
	size_t arrived; /* of those bytes */
	size_t window;
	bool end_sent; /* by the peer */
	bool end_arrived;
	bool reset;
	bool closed;
	bool deaf; /* nothing arrives any more */
	struct sim_event delivery;
	struct sim_event acceptance;

	uv_poll_t *poll;
	int polled_events;
	uv_poll_cb on_poll;
	struct sim_event readiness;
};

struct tr_dial {
	struct sim_event event;
	tr_dial_callback *callback;
	void *context;
};

static struct network {
	struct sim_process *listener;
	void (*accept)(int fd);
	uint64_t latency_ms;
	uint64_t frozen_until;
	struct end **ends;
	size_t end_count;
} network;

void sim_network_begin(struct sim_process *listener, void (*accept)(int fd), uint64_t latency_ms)
{
	network = (struct network){ listener, accept, .latency_ms = latency_ms };
}

void sim_network_end(void)
{
	for (size_t i = 0; i < network.end_count; i++) {
		tr_buffer_free(&network.ends[i]->incoming);
		free(network.ends[i]);
	}
	free(network.ends);
}

static size_t room_at(const struct end *end)
{
	return end->window - tr_buffer_size(&end->incoming);
}

static int ready_events(const struct end *end)
{
	bool readable = end->arrived > 0 || end->end_arrived || end->reset;
	bool writable = room_at(end->peer) > 0 || end->reset;

	return end->polled_events & ((readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0));
}

static void update_readiness(struct end *end)
{
	if (ready_events(end) && !end->readiness.pending)
		sim_schedule(&end->readiness, sim_one_in(4));
}

/* Level-triggered, as libuv is. On an error it stops polling. */
static void report_readiness(void *context)
{
	struct end *end = context;
	int events = ready_events(end);

	if (events && end->reset) {
		end->polled_events = 0;
		end->on_poll(end->poll, UV_EBADF, 0);
	} else if (events) {
		end->on_poll(end->poll, 0, events);
	}
	update_readiness(end);
}

static void reset(struct end *end)
{
	end->reset = end->deaf = true;
	if (sim_one_in(2))
		end->arrived = 0;
	update_readiness(end);
}

static void plan_delivery(struct end *end)
{
	bool has_more =
		end->arrived < tr_buffer_size(&end->incoming) || end->end_sent != end->end_arrived;

	if (has_more && !end->delivery.pending)
		sim_schedule(&end->delivery, sim_below(network.latency_ms + 1));
}

static void deliver(void *context)
{
	struct end *end = context;
	size_t in_flight = tr_buffer_size(&end->incoming) - end->arrived;

	if (end->deaf)
		return;
	if (sim_now < network.frozen_until) {
		sim_schedule(&end->delivery, network.frozen_until - sim_now);
		return;
	}
	if (end->closed) {
		reset(end->peer);
		return;
	}
	if (in_flight == 0)
		end->end_arrived = end->end_sent;
	else
		end->arrived += sim_one_in(3) ? sim_up_to(in_flight) : in_flight;
	update_readiness(end);
	plan_delivery(end);
}

static void send_end(struct end *end)
{
	end->peer->end_sent = true;
	plan_delivery(end->peer);
}

static void close_end(void *object, bool silently)
{
	struct end *end = object;

	end->closed = true;
	end->polled_events = 0;
	sim_cancel(&end->readiness);
	if (silently)
		end->deaf = end->peer->deaf = true;
	else if (tr_buffer_size(&end->incoming) > 0 && !end->peer->deaf)
		reset(end->peer);
	else
		send_end(end);
}

static int open_end(struct end *end)
{
	end->readiness = (struct sim_event){ sim_running, report_readiness, .context = end };
	return sim_descriptor_open(end, close_end);
}

static struct end *new_end(void)
{
	struct end *end = tr_new(struct end);

	end->window = MIN_WINDOW * sim_between(1, sim_one_in(4) ? 4 : 256);
	end->delivery = (struct sim_event){ .run = deliver, .context = end };
	TR_APPEND(network.ends, network.end_count, end);
	return end;
}

static void accept_end(void *context)
{
	network.accept(open_end(context));
}

static int connect_to_listener(void)
{
	SIM_OUTSIDE_PROCESS;
	struct end *near = new_end();
	struct end *far = new_end();

	near->peer = far;
	far->peer = near;
	far->acceptance = (struct sim_event){ network.listener, accept_end, .context = far };
	sim_schedule(&far->acceptance, sim_below(network.latency_ms + 1));
	return open_end(near);
}

static void finish_dial(struct tr_dial *dial, int fd, int code)
{
	struct tr_dial done = *dial;
	struct tr_error err;

	free(dial);
	errno = code;
	tr_error_set_errno(&err, "cannot connect");
	err.fault = TR_FAULT_NETWORK;
	done.callback(done.context, fd, &err);
}

static void time_out(void *context)
{
	finish_dial(context, -1, ETIMEDOUT);
}

static void try_to_connect(void *context)
{
	struct tr_dial *dial = context;

	if (sim_now < network.frozen_until) {
		dial->event.run = time_out;
		sim_schedule(&dial->event, DIAL_TIMEOUT_MS);
	} else if (network.listener->alive && !network.listener->stopping) {
		finish_dial(dial, connect_to_listener(), 0);
	} else {
		finish_dial(dial, -1, ECONNREFUSED);
	}
}

struct tr_dial *tr_dial_start(struct tr_loop *loop, const struct tr_address *address,
			      tr_dial_callback *callback, void *context)
{
	struct tr_dial *dial = tr_new(struct tr_dial);

	(void)loop;
	(void)address;
	*dial = (struct tr_dial){ { sim_running, try_to_connect, .context = dial },
				  callback,
				  context };
	sim_schedule(&dial->event, sim_below(network.latency_ms + 1));
	return dial;
}

void tr_dial_cancel(struct tr_dial *dial)
{
	if (dial)
		sim_cancel(&dial->event);
	free(dial);
}

ssize_t sim_recv(int fd, void *to, size_t size, int flags)
{
	SIM_OUTSIDE_PROCESS;

	(void)flags;
	sim_enter_call(SIM_CALL_OTHER);
	struct end *end = sim_descriptor_object(fd);
	if (end->arrived == 0) {
		errno = end->reset ? ECONNRESET : EAGAIN;
		return end->end_arrived ? 0 : -1;
	}
	size = TR_MIN(size, end->arrived);
	memcpy(to, tr_buffer_bytes(&end->incoming).data, size);
	tr_buffer_consume(&end->incoming, size);
	end->arrived -= size;
	update_readiness(end->peer);
	return (ssize_t)size;
}

ssize_t sim_send(int fd, const void *from, size_t size, int flags)
{
	SIM_OUTSIDE_PROCESS;

	(void)flags;
	sim_enter_call(SIM_CALL_OTHER);
	struct end *end = sim_descriptor_object(fd);
	size = TR_MIN(size, room_at(end->peer));
	if (end->reset || size == 0) {
		errno = end->reset ? EPIPE : EAGAIN;
		return -1;
	}
	tr_put(&end->peer->incoming, from, size);
	plan_delivery(end->peer);
	return (ssize_t)size;
}

int sim_shutdown(int fd, int how)
{
	(void)how;
	send_end(sim_descriptor_object(fd));
	return 0;
}

int sim_poll_init(uv_loop_t *loop, uv_poll_t *handle, int fd)
{
	struct end *end = sim_descriptor_object(fd);

	(void)loop;
	handle->u.fd = fd;
	end->poll = handle;
	return 0;
}

int sim_poll_start(uv_poll_t *handle, int events, uv_poll_cb callback)
{
	struct end *end = sim_descriptor_object(handle->u.fd);

	end->polled_events = events;
	end->on_poll = callback;
	update_readiness(end);
	return 0;
}

void sim_poll_close(uv_handle_t *handle, uv_close_cb callback)
{
	struct end *end = sim_descriptor_object(handle->u.fd);

	end->polled_events = 0;
	callback(handle);
}

static void break_some(bool tell_both)
{
	for (size_t i = 0; i < network.end_count; i += 2) {
		struct end *end = network.ends[i + sim_below(2)];
		if (sim_one_in(4))
			continue;
		reset(end);
		end->peer->deaf = true;
		if (tell_both)
			reset(end->peer);
	}
}

void sim_network_cut(void)
{
	break_some(true);
}

void sim_network_half_open(void)
{
	break_some(false);
}

void sim_network_freeze(uint64_t duration_ms)
{
	network.frozen_until = TR_MAX(network.frozen_until, sim_now + duration_ms);
}
