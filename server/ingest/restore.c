#include "server/ingest/restore.h"

#include "common/base/log.h"
#include "server/ingest/intake.h"
#include "server/ingest/native.h"
#include "server/retention/warden.h"
#include "server/store/erase.h"
#include "server/store/journal.h"
#include "server/store/store.h"

static void restore_session(void *context, const char *directory)
{
	struct tr_server *server = context;
	struct tr_store_summary summary;
	struct tr_error err;

	if (!tr_store_summarise(server->volume, directory, &summary, &err)) {
		tr_log_warning("%s; the session is left as it is, and is not served", err.text);
		return;
	}
	if (!summary.description.directory) {
		tr_volume_unclaim(server->volume, directory);
		return;
	}
	struct tr_session *original = tr_session_find(server->registry, &summary.key);
	if (original) {
		tr_log_warning("%s is a copy of %s; it is left as it is, and is not served",
			       directory, original->description.directory);
		tr_session_put(original);
		tr_description_free(&summary.description);
		return;
	}

	struct tr_session *session = tr_session_add(server->registry, &summary.key);
	session->description = summary.description;
	session->end_batch = summary.next_batch;
	tr_session_set_totals(session, &summary.totals);
	session->custody.pinned = tr_volume_is_pinned(server->volume, directory);
	session->custody.left_at_ns = tr_journal_written_at_ns(server->volume->fd, directory);
	summary.ended |= tr_warden_reclaim(server->warden, session);
	session->state = summary.ended ? TR_SESSION_ENDED : TR_SESSION_RECOVERING;
	if (summary.ended) {
		tr_session_put(session);
	} else {
		struct tr_offer offer = { .id = summary.key.id };
		tr_intake_recover(server, tr_native_loop_for(server, &offer), session);
	}
}

void tr_restore_sessions(struct tr_server *server)
{
	tr_volume_scan(server->volume, restore_session, server);
}
