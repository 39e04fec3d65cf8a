/* Brings a session's files back in line with its journal, after a crash or a disk fault. */
#include "common/base/random.h"
#include "server/store/flow.h"
#include "server/store/internal.h"

#include <errno.h>
#include <string.h>

static bool size_of(const struct tr_store *store, const char *path, uint64_t *size,
		    struct tr_error *err)
{
	struct stat status;
	bool exists = tr_fs_stat(store->volume->fd, path, &status, err);

	*size = exists ? (uint64_t)status.st_size : 0;
	return exists || err->code == ENOENT;
}

/* One that has its size already is synced too: a recovery that did not finish may have cut it. */
static bool cut_file(const struct tr_store *store, const char *path, uint64_t size,
		     struct tr_error *err)
{
	uint64_t found = 0;

	if (!size_of(store, path, &found, err))
		return false;
	if (found < size)
		return tr_fail(err, TR_FAULT_DAMAGED, "%s has lost data that was stored", path);
	int fd = tr_fs_open(store->volume->fd, path, O_WRONLY, 0, err);
	bool cut = fd >= 0 && (found == size || tr_fs_resize(fd, path, size, err)) &&
		   (!tr_store_is_durable(store) || tr_fs_sync(fd, path, err));
	if (fd < 0 && err->code == ENOENT)
		err->fault = TR_FAULT_DAMAGED;
	tr_fs_close(fd);
	return cut;
}

/* Makes the last index entry that lies within the data file the segment's end. */
static bool find_last_packet(struct tr_segment *segment, int index_fd, const char *index_path,
			     uint64_t data_size, struct tr_error *err)
{
	struct tr_stream *stream = segment->stream;
	uint8_t raw[TR_INDEX_ENTRY_MAX_SIZE];

	for (; segment->packets > 0; segment->packets--) {
		struct tr_cursor in = { raw, tr_index_entry_size(stream), false };
		uint64_t offset = 0;
		if (!tr_fs_read(index_fd, index_path,
				tr_index_entry_offset(stream, segment->packets - 1), raw, in.left,
				err))
			return false;
		struct tr_index_entry entry = tr_index_entry_take(&in, stream, &offset);
		uint64_t size = entry.packet_bits / 8;
		if (size > 0 && offset <= data_size && size <= data_size - offset) {
			segment->bytes = offset + size;
			stream->progress.end_time = entry.end_time;
			stream->progress.class_id = entry.class_id;
			stream->progress.has_class = true;
			break;
		}
	}
	return true;
}

/* A plain producer cannot repeat anything, so every whole packet that has its entry is kept. */
static bool measure_by_index(struct tr_store *store, struct tr_segment *segment,
			     const char *data_path, const char *index_path, struct tr_error *err)
{
	struct tr_stream *stream = segment->stream;
	uint64_t data_size = 0;
	uint64_t index_size = 0;

	if (!size_of(store, data_path, &data_size, err) ||
	    !size_of(store, index_path, &index_size, err))
		return false;
	segment->bytes = 0;
	segment->packets = (TR_MAX(index_size, TR_INDEX_HEADER_SIZE) - TR_INDEX_HEADER_SIZE) /
			   tr_index_entry_size(stream);
	bool measured = true;
	if (segment->packets > 0) {
		int fd = tr_fs_open(store->volume->fd, index_path, O_RDONLY, 0, err);
		measured = fd >= 0 && find_last_packet(segment, fd, index_path, data_size, err) &&
			   tr_store_replay_flow(store, segment, fd, index_path, err);
		tr_fs_close(fd);
	}
	stream->progress.packets = segment->first_packet + segment->packets;
	return measured;
}

static bool cut_segment(struct tr_store *store, struct tr_segment *segment, struct tr_error *err)
{
	bool indexed = store->catalog->indexed && !tr_stream_is_metadata(segment->stream);
	char *data_path = tr_store_path(store, tr_segment_data_path(segment));
	char *index_path = tr_store_path(store, tr_segment_index_path(segment));
	bool cut = (!indexed || tr_store_is_durable(store) ||
		    measure_by_index(store, segment, data_path, index_path, err)) &&
		   cut_file(store, data_path, segment->bytes, err) &&
		   (!indexed || segment->packets == 0 ||
		    cut_file(store, index_path,
			     tr_index_entry_offset(segment->stream, segment->packets), err));

	free(data_path);
	free(index_path);
	return cut;
}

static void add_known(struct tr_store *store, struct tr_map *known, char *path_within)
{
	char *path = tr_store_path(store, path_within);

	tr_map_set(known, tr_hash_text(path), store);
	free(path);
}

static bool recover_stream(struct tr_store *store, struct tr_stream *stream, struct tr_map *known,
			   struct tr_error *err)
{
	const struct tr_segment *segment = NULL;

	if (stream->segment && tr_stream_is_metadata(stream) && stream->segment->bytes == 0)
		tr_catalog_remove_segment(store->catalog, stream->segment);
	if (stream->segment && !cut_segment(store, stream->segment, err))
		return false;
	cds_list_for_each_entry(segment, &stream->segments, link) {
		add_known(store, known, tr_segment_data_path(segment));
		if (segment->packets > 0)
			add_known(store, known, tr_segment_index_path(segment));
	}
	return true;
}

/* We write nothing at the top of a session's directory but dot-files, and never add to archives. */
static bool remove_unknown(struct tr_store *store, const char *folder, const struct tr_map *known,
			   struct tr_error *err)
{
	bool at_top = strcmp(folder, store->catalog->directory) == 0;
	struct tr_fs_listing listing;
	bool removed = tr_fs_list(store->volume->fd, folder, &listing, err);

	for (size_t i = 0; removed && i < listing.count; i++) {
		const struct tr_fs_entry *entry = &listing.entries[i];
		if (entry->name[0] == '.' ||
		    (at_top && (!entry->is_folder || strcmp(entry->name, TR_ARCHIVES_FOLDER) == 0)))
			continue;
		char *path = tr_path_join(folder, entry->name);
		if (entry->is_folder) {
			removed = remove_unknown(store, path, known, err);
			tr_fs_remove_folder(store->volume->fd, path);
		} else if (entry->is_file && !tr_map_get(known, tr_hash_text(path))) {
			removed = tr_fs_remove(store->volume->fd, path, err);
		}
		/* Every folder gets synced, for what an unfinished recovery removed from it. */
		tr_changes_note_entry(store, path);
		free(path);
	}
	tr_fs_listing_free(&listing);
	return removed;
}

static bool cut_back(struct tr_store *store, struct tr_error *err)
{
	struct tr_map known = { 0 };
	struct tr_buffer_set *set = NULL;
	struct tr_stream *stream = NULL;
	bool whole = true;

	cds_list_for_each_entry(set, &store->catalog->sets, link)
		cds_list_for_each_entry(stream, &set->streams, in_set)
			whole = whole && recover_stream(store, stream, &known, err);
	whole = whole && remove_unknown(store, store->catalog->directory, &known, err);
	tr_catalog_recount(store->catalog);
	tr_map_free(&known);
	return whole;
}

/* The entry that we read may never have been synced, so nothing rests on it before a new one. */
static bool confirm_journal(struct tr_store *store, struct tr_error *err)
{
	store->changes.any = true;
	store->journal.rewrite_at = 0;
	tr_changes_note_entry(store, store->catalog->directory);
	return tr_store_checkpoint(store, err);
}

static bool recover(struct tr_store *store, const char *directory, struct tr_error *err)
{
	if (!tr_store_load(store, directory, err))
		return false;
	tr_journal_init(&store->journal, store->volume->fd, directory, tr_store_is_durable(store));
	return (store->step_count == 0 || confirm_journal(store, err)) && cut_back(store, err) &&
	       confirm_journal(store, err);
}

struct tr_store *tr_store_recover(struct tr_volume *volume, struct tr_session *session,
				  struct tr_error *err)
{
	struct tr_store *store = tr_store_new(volume, session);

	if (!recover(store, session->description.directory, err)) {
		tr_store_free(store);
		return NULL;
	}
	tr_store_show(store);
	return store;
}
