/* The live port on which libbabeltrace2 reads a remote's mirrors. It serves this process only. */
#include "client/viewer/remote_state.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/io/fs.h"
#include "common/io/listener.h"

#include <arpa/inet.h>
#include <string.h>

struct viewer {
	struct tr_remote *remote;
	bool ours;
};

static bool has_address(int fd, const char *wanted)
{
	struct sockaddr_in address = { 0 };
	socklen_t size = sizeof(address);
	char host[INET_ADDRSTRLEN];
	char text[INET_ADDRSTRLEN + 8];

	return getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
	       address.sin_family == AF_INET &&
	       inet_ntop(AF_INET, &address.sin_addr, host, sizeof(host)) &&
	       tr_text_print(text, sizeof(text), "%s:%u", host, ntohs(address.sin_port)) &&
	       strcmp(text, wanted) == 0;
}

/* libbabeltrace2 speaks only TCP, and any user of this machine can connect to loopback. */
static bool is_this_process(const char *peer)
{
	struct tr_fs_listing descriptors;
	struct tr_error err;
	bool found = false;

	if (!tr_fs_list(AT_FDCWD, "/proc/self/fd/", &descriptors, &err)) {
		tr_log_error("%s; mount /proc, without which no event can be read", err.text);
		return false;
	}
	for (size_t i = 0; i < descriptors.count && !found; i++)
		found = has_address((int)strtol(descriptors.entries[i].name, NULL, 10), peer);
	tr_fs_listing_free(&descriptors);
	return found;
}

static void *open_viewer(struct tr_live_port *port, struct tr_live_connection *connection,
			 struct tr_loop *loop, struct tr_error *err)
{
	struct viewer *viewer = tr_new(struct viewer);

	(void)loop;
	viewer->remote = TR_CONTAINER_OF(port, struct tr_remote, port);
	viewer->ours = is_this_process(tr_live_connection_peer(connection));
	if (!viewer->ours)
		tr_error_set(err, TR_FAULT_DENIED,
			     "this port is private; use `tracerelay proxy` for other viewers");
	return viewer;
}

static enum tr_live_result prepare_list(void *context)
{
	return ((const struct viewer *)context)->ours ? TR_LIVE_OK : TR_LIVE_FAILED;
}

/* Only this thread changes the list of sessions, so it needs no lock to read it. */
static void list(void *context, tr_live_offer_visitor *visit, void *visitor)
{
	const struct viewer *viewer = context;
	const struct tr_remote_session *session = NULL;

	cds_list_for_each_entry(session, &viewer->remote->sessions, link)
		visit(visitor, &(struct tr_live_offer){ .id = session->number,
							.run = session->number,
							.host = TR_PRIVATE_HOST,
							.name = session->name,
							.format = session->format });
}

static enum tr_live_result attach(void *context, uint64_t id, struct tr_live_attachment *to)
{
	const struct viewer *viewer = context;
	struct tr_remote_session *session = NULL;

	if (!viewer->ours)
		return TR_LIVE_FAILED;
	cds_list_for_each_entry(session, &viewer->remote->sessions, link) {
		if (session->number != id || session->attached)
			continue;
		session->attached = true;
		*to = (struct tr_live_attachment){
			.feed = tr_subscriber_mirror(session->subscriber),
			.run = id,
			.label = tr_subscriber_label(session->subscriber),
			.format = session->format,
			.live = true,
			.replays = true
		};
	}
	return TR_LIVE_OK;
}

static void detach(void *context, void *feed)
{
	const struct viewer *viewer = context;
	struct tr_remote_session *session = NULL;

	cds_list_for_each_entry(session, &viewer->remote->sessions, link)
		if (tr_subscriber_mirror(session->subscriber) == feed)
			break;
	session->attached = false;
	tr_remote_tidy(session);
}

static void notice(void *context, const char *text)
{
	(void)context;
	tr_log_warning("libbabeltrace2: %s", text);
}

bool tr_remote_open_port(struct tr_remote *remote, struct tr_error *err)
{
	struct tr_address address = { .host = "127.0.0.1" };
	int fd = tr_listen_tcp(&address, "the loopback interface", err);

	if (fd < 0)
		return false;
	remote->source = (struct tr_live_source){ .prepare_list = prepare_list,
						  .list = list,
						  .attach = attach,
						  .detach = detach,
						  .notice = notice };
	tr_mirror_describe_source(&remote->source);
	remote->port.source = &remote->source;
	remote->port.open = open_viewer;
	remote->port.close = free;
	remote->port_number = address.port;
	tr_live_port_serve(&remote->port, &remote->loop, 1, fd);
	return true;
}
