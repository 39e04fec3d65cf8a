#include "server/retention/disposals.h"

#include "common/base/log.h"
#include "common/base/units.h"
#include "server/store/erase.h"
#include "server/store/journal.h"
#include "server/store/store.h"

#include <errno.h>
#include <string.h>

struct tr_disposal {
	struct tr_session *session;
	char *why;
	tr_disposal_callback *callback;
	void *context;
};

void tr_disposals_add(struct tr_disposals *disposals, struct tr_session *session, const char *why,
		      tr_disposal_callback *callback, void *context)
{
	struct tr_disposal disposal = { tr_session_get(session), tr_strdup(why), callback,
					context };

	tr_tombstones_add(&disposals->tombstones, session, callback != NULL);
	session->custody.condemned = true;
	disposals->unsaved = true;
	TR_APPEND(disposals->items, disposals->count, disposal);
}

/* An unfinished session's own catalog also has the files that were made since its checkpoint. */
static bool erase(struct tr_volume *volume, struct tr_session *session, struct tr_error *err)
{
	struct tr_catalog *catalog = tr_session_catalog(session);

	if (!catalog)
		catalog = tr_journal_read_catalog(volume->registry, volume->fd,
						  session->description.directory, err);
	bool erased = catalog && tr_volume_erase(volume, catalog, err);
	tr_catalog_put(catalog);
	return erased;
}

/* A directory that was removed or moved by hand may be another session's by now. */
static bool has_lost_directory(struct tr_volume *volume, const struct tr_session *session)
{
	struct tr_store_summary found;
	struct tr_error err;

	if (!tr_store_summarise(volume, session->description.directory, &found, &err))
		return err.code == ENOENT;
	bool is_foreign = found.description.directory &&
			  (memcmp(&found.key.id, &session->key.id, sizeof(found.key.id)) != 0 ||
			   strcmp(found.key.sender, session->key.sender) != 0);
	tr_description_free(&found.description);
	return is_foreign;
}

static void carry_out(struct tr_volume *volume, struct tr_disposal *disposal)
{
	struct tr_session *session = disposal->session;
	const char *directory = session->description.directory;
	struct tr_error err;

	tr_session_forget(volume->registry, session);
	bool is_gone = has_lost_directory(volume, session);
	bool erased = is_gone || erase(volume, session, &err);
	if (is_gone) {
		tr_log_info("%s: its files are gone already, and it is no longer listed",
			    directory);
	} else if (erased) {
		tr_log_info("%s: deleted (%s) %s", directory,
			    tr_size_text(tr_session_totals(session).bytes).text, disposal->why);
	} else {
		tr_error_prefix(&err, "%s is no longer served, but is not wholly deleted",
				directory);
		tr_error_advise(&err, "remove what is left by hand");
		tr_log_error("%s", err.text);
	}
	if (disposal->callback)
		disposal->callback(disposal->context, erased ? NULL : &err);
	tr_session_put(session);
	free(disposal->why);
}

void tr_disposals_advance(struct tr_disposals *disposals)
{
	struct tr_error err;
	size_t waiting = 0;

	if (disposals->count == 0)
		return;
	/* A full disk must not stop what frees it. The next deletion saves them again. */
	if (disposals->unsaved && !tr_tombstones_save(&disposals->tombstones, &err))
		tr_log_warning("%s; deleting all the same", err.text);
	disposals->unsaved = false;
	for (size_t i = 0; i < disposals->count; i++) {
		if (tr_custody_nudge(&disposals->items[i].session->custody))
			disposals->items[waiting++] = disposals->items[i];
		else
			carry_out(disposals->volume, &disposals->items[i]);
	}
	disposals->count = waiting;
	if (waiting > 0)
		return;
	/* Or the next start would delete a copy that someone has put back. */
	tr_tombstones_prune(&disposals->tombstones);
	if (!tr_tombstones_save(&disposals->tombstones, &err))
		tr_log_warning("%s", err.text);
}

uint64_t tr_disposals_bytes(const struct tr_disposals *disposals)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < disposals->count; i++)
		bytes += tr_session_totals(disposals->items[i].session).bytes;
	return bytes;
}

void tr_disposals_release(struct tr_disposals *disposals)
{
	tr_disposals_advance(disposals);
	tr_tombstones_release(&disposals->tombstones);
	free(disposals->items);
}
