/*
 * A distant network on loopback. Bytes arrive half a round trip late, and as in TCP only a window
 * of them is under way until their acknowledgement would be back.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WINDOW ((size_t)4 << 20) /* the most that Linux sends unacknowledged by default */
#define MAX_PIECES 4096
#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000

static int64_t one_way_ns;

/* One direction of a connection. Positions count from its start, and wrap in the arrays. */
struct lane {
	int from;
	int to;
	uint8_t bytes[WINDOW];
	struct {
		int64_t read_at;
		size_t start;
		size_t size;
	} pieces[MAX_PIECES];
	size_t taken;
	size_t delivered;
	size_t acknowledged;
	size_t bytes_taken;
	size_t in_flight;
	bool ended;
};

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void take(struct lane *lane)
{
	size_t start = lane->bytes_taken % WINDOW;
	size_t room = WINDOW - (lane->in_flight > start ? lane->in_flight : start);
	ssize_t count = read(lane->from, lane->bytes + start, room);

	lane->ended = count <= 0;
	if (lane->ended)
		return;
	lane->pieces[lane->taken % MAX_PIECES].read_at = now_ns();
	lane->pieces[lane->taken % MAX_PIECES].start = start;
	lane->pieces[lane->taken++ % MAX_PIECES].size = (size_t)count;
	lane->bytes_taken += (size_t)count;
	lane->in_flight += (size_t)count;
}

/* How long until a piece has been under way for `trips` one-way trips. */
static int64_t time_left(const struct lane *lane, size_t piece, int trips)
{
	return lane->pieces[piece % MAX_PIECES].read_at + trips * one_way_ns - now_ns();
}

/* Does what is due, and returns the time until more is. */
static int64_t advance(struct lane *lane)
{
	int64_t wait_ns = INT32_MAX;

	for (; lane->delivered < lane->taken; lane->delivered++) {
		size_t at = lane->delivered % MAX_PIECES;
		int64_t left = time_left(lane, at, 1);
		if (left > 0) {
			wait_ns = left;
			break;
		}
		lane->ended |= write(lane->to, lane->bytes + lane->pieces[at].start,
				     lane->pieces[at].size) < 0;
	}
	for (; lane->acknowledged < lane->delivered; lane->acknowledged++) {
		int64_t left = time_left(lane, lane->acknowledged, 2);
		if (left > 0)
			return left < wait_ns ? left : wait_ns;
		lane->in_flight -= lane->pieces[lane->acknowledged % MAX_PIECES].size;
	}
	return wait_ns;
}

static void *carry(void *context)
{
	struct lane *lane = context;

	for (;;) {
		int64_t wait_ns = advance(lane);
		if (lane->ended && lane->delivered == lane->taken)
			break;
		bool has_room = !lane->ended && lane->in_flight < WINDOW &&
				lane->taken - lane->acknowledged < MAX_PIECES;
		struct pollfd input = { has_room ? lane->from : -1, POLLIN, 0 };
		struct timespec wait = { wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND };
		if (ppoll(&input, 1, &wait, NULL) > 0)
			take(lane);
	}
	shutdown(lane->to, SHUT_WR);
	free(lane);
	return NULL;
}

static void start_lane(int from, int to)
{
	struct lane *lane = calloc(1, sizeof(*lane));
	pthread_t thread;
	int on = 1;

	if (!lane)
		errx(EXIT_FAILURE, "out of memory");
	lane->from = from;
	lane->to = to;
	setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (pthread_create(&thread, NULL, carry, lane) != 0)
		errx(EXIT_FAILURE, "cannot start a thread");
	pthread_detach(thread);
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){
		AF_INET, htons((uint16_t)strtoul(port, NULL, 10)), { htonl(INADDR_LOOPBACK) }, { 0 }
	};
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: link PORT TARGET-PORT ROUND-TRIP-MS");
	struct sockaddr_in near = loopback(argv[1]);
	struct sockaddr_in far = loopback(argv[2]);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	one_way_ns = strtoll(argv[3], NULL, 10) * NS_PER_MS / 2;
	signal(SIGPIPE, SIG_IGN);
	if (listener < 0 || bind(listener, (struct sockaddr *)&near, sizeof(near)) != 0 ||
	    listen(listener, SOMAXCONN) != 0)
		err(EXIT_FAILURE, "cannot listen on port %s", argv[1]);
	for (;;) {
		int caller = accept(listener, NULL, NULL);
		int target = socket(AF_INET, SOCK_STREAM, 0);
		if (caller < 0 || target < 0 ||
		    connect(target, (struct sockaddr *)&far, sizeof(far)) != 0)
			err(EXIT_FAILURE, "cannot carry a connection to port %s", argv[2]);
		start_lane(caller, target);
		start_lane(target, caller);
	}
}
