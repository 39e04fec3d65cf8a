#include "server/store/layout.h"

#include <inttypes.h>

#define INDEX_MAGIC 0xC1F1DCC1
#define SHORT_ENTRY_SIZE 56

char *tr_path_join(const char *first, const char *second)
{
	return tr_format("%s%s%s", first, *first && *second ? "/" : "", second);
}

static char *segment_path(const struct tr_segment *segment, const char *subfolder,
			  const char *extension)
{
	const struct tr_stream *stream = segment->stream;
	char *folder = tr_path_join(segment->chunk->directory, stream->set->directory);
	char *path = stream->file_size_limit > 0
			     ? tr_format("%s/%s%s_%" PRIu64 "%s", folder, subfolder, stream->name,
					 segment->file_number, extension)
			     : tr_format("%s/%s%s%s", folder, subfolder, stream->name, extension);

	free(folder);
	return path;
}

char *tr_segment_data_path(const struct tr_segment *segment)
{
	return segment_path(segment, "", "");
}

char *tr_segment_index_path(const struct tr_segment *segment)
{
	return segment_path(segment, TR_INDEX_FOLDER "/", ".idx");
}

size_t tr_index_entry_size(const struct tr_stream *stream)
{
	return stream->short_index ? SHORT_ENTRY_SIZE : TR_INDEX_ENTRY_MAX_SIZE;
}

uint64_t tr_index_entry_offset(const struct tr_stream *stream, uint64_t packet)
{
	return TR_INDEX_HEADER_SIZE + packet * tr_index_entry_size(stream);
}

void tr_index_header_put(struct tr_buffer *out, const struct tr_stream *stream)
{
	tr_put_u32(out, INDEX_MAGIC);
	tr_put_u32(out, 1);
	tr_put_u32(out, stream->short_index ? 0 : 1);
	tr_put_u32(out, (uint32_t)tr_index_entry_size(stream));
}

void tr_index_entry_put(struct tr_buffer *out, const struct tr_stream *stream, uint64_t offset,
			const struct tr_index_entry *entry)
{
	tr_put_u64(out, offset);
	tr_put_u64(out, entry->packet_bits);
	tr_put_u64(out, entry->content_bits);
	tr_put_u64(out, entry->begin_time);
	tr_put_u64(out, entry->end_time);
	tr_put_u64(out, entry->events_discarded);
	tr_put_u64(out, entry->class_id);
	if (!stream->short_index) {
		tr_put_u64(out, entry->instance_id);
		tr_put_u64(out, entry->sequence);
	}
}

struct tr_index_entry tr_index_entry_take(struct tr_cursor *in, const struct tr_stream *stream,
					  uint64_t *offset)
{
	struct tr_index_entry entry = { 0 };

	*offset = tr_take_u64(in);
	entry.packet_bits = tr_take_u64(in);
	entry.content_bits = tr_take_u64(in);
	entry.begin_time = tr_take_u64(in);
	entry.end_time = tr_take_u64(in);
	entry.events_discarded = tr_take_u64(in);
	entry.class_id = tr_take_u64(in);
	if (!stream->short_index) {
		entry.instance_id = tr_take_u64(in);
		entry.sequence = tr_take_u64(in);
	}
	return entry;
}
