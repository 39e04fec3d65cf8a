#include "client/viewer/remote.h"

struct tr_remote *tr_remote_open(const struct tr_event_query *query, int wake_fd,
				 struct tr_error *err)
{
	(void)query;
	(void)wake_fd;
	tr_error_set(err, TR_FAULT_USAGE, "only folders can be read so far");
	return NULL;
}

void tr_remote_close(struct tr_remote *remote)
{
	(void)remote;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
uint64_t tr_remote_changes(const struct tr_remote *remote)
{
	abort();
}
bool tr_remote_news(struct tr_remote *remote, struct tr_remote_news *news, struct tr_error *err)
{
	abort();
}
struct tr_remote_session *tr_remote_take(struct tr_remote *remote, struct tr_origin *origin,
					 const char **url)
{
	abort();
}
struct tr_remote_session_news tr_remote_session_news(struct tr_remote_session *session,
						     struct tr_origin *origin)
{
	abort();
}
void tr_remote_release(struct tr_remote_session *session)
{
	abort();
}
