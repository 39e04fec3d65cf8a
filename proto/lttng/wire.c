#include "proto/lttng/wire.h"

#include "proto/lttng/paths.h"

#include <inttypes.h>
#include <string.h>

/* The fixed fields of the protocols before 2.11. */
#define OLD_SESSION_NAME_SIZE 255
#define OLD_HOSTNAME_SIZE 64
#define OLD_STREAM_NAME_SIZE 264
#define OLD_PATH_SIZE 4096

#define ROTATION_ENTRY_SIZE 16

bool tr_lttng_check_length(const struct tr_cursor *in, struct tr_error *err)
{
	return !in->overrun || tr_fail(err, TR_FAULT_PROTOCOL, "the message is too short");
}

/* Text whose `size` counts its NUL, or is 0. */
static bool take_text(struct tr_cursor *in, uint32_t size, const char *what, char *to,
		      struct tr_error *err)
{
	struct tr_bytes text = tr_take(in, size);

	*to = '\0';
	if (text.size == 0)
		return tr_lttng_check_length(in, err);
	if (size > TR_LTTNG_TEXT_SIZE)
		return tr_fail(err, TR_FAULT_LIMIT,
			       "the %s is over the protocol's limit of %d bytes; shorten it", what,
			       TR_LTTNG_TEXT_SIZE - 1);
	if (memchr(text.data, '\0', size) != text.data + size - 1)
		return tr_fail(err, TR_FAULT_PROTOCOL, "the %s does not end at its first NUL",
			       what);
	memcpy(to, text.data, size);
	return true;
}

/* Text that ends somewhere in a field of `size` bytes. */
static bool take_field(struct tr_cursor *in, size_t size, const char *what, char *to,
		       struct tr_error *err)
{
	struct tr_bytes field = tr_take(in, size);

	if (field.size == 0)
		return tr_lttng_check_length(in, err);
	if (!memchr(field.data, '\0', size))
		return tr_fail(err, TR_FAULT_PROTOCOL, "the %s has no NUL at its end", what);
	memcpy(to, field.data, size);
	return true;
}

static bool take_old_create_session(struct tr_cursor *in, struct tr_lttng_create_session *message,
				    struct tr_error *err)
{
	if (!take_field(in, OLD_SESSION_NAME_SIZE, "session name", message->name, err) ||
	    !take_field(in, OLD_HOSTNAME_SIZE, "host name", message->hostname, err))
		return false;
	message->live_period_us = tr_take_u32(in);
	message->snapshot = tr_take_u32(in) != 0;
	return tr_lttng_check_length(in, err);
}

bool tr_lttng_take_create_session(struct tr_cursor *in, uint32_t minor,
				  struct tr_lttng_create_session *message, struct tr_error *err)
{
	static const struct tr_uuid no_daemon;

	*message = (struct tr_lttng_create_session){ .format = TR_CTF_1_8 };
	if (minor < TR_LTTNG_CHUNKS)
		return take_old_create_session(in, message, err);

	uint32_t name_size = tr_take_u32(in);
	uint32_t hostname_size = tr_take_u32(in);
	uint32_t base_path_size = tr_take_u32(in);
	message->live_period_us = tr_take_u32(in);
	message->snapshot = tr_take_u8(in) != 0;
	message->name_has_date = tr_take_u8(in) != 0;
	for (size_t i = 0; i < sizeof(message->key.daemon.bytes); i++)
		message->key.daemon.bytes[i] = tr_take_u8(in);
	message->key.id = tr_take_u64(in);
	message->created_at = tr_take_u64(in);
	message->joins_chunk = tr_take_u8(in) != 0;
	message->chunk = tr_take_u64(in);
	uint32_t format = minor >= TR_LTTNG_TRACE_FORMAT ? tr_take_u32(in) : 1;
	if (!take_text(in, name_size, "session name", message->name, err) ||
	    !take_text(in, hostname_size, "host name", message->hostname, err) ||
	    !take_text(in, base_path_size, "base path", message->base_path, err))
		return false;

	if (format != 1 && format != 2)
		return tr_fail(err, TR_FAULT_PROTOCOL,
			       "trace format %" PRIu32 " is unknown; trace in CTF 1.8 or CTF 2",
			       format);
	if (memcmp(&message->key.daemon, &no_daemon, sizeof(no_daemon)) == 0)
		return tr_fail(err, TR_FAULT_PROTOCOL, "the session daemon's UUID is all zeros");
	message->format = format == 2 ? TR_CTF_2 : TR_CTF_1_8;
	tr_lttng_path_normalise(message->base_path);
	return true;
}

bool tr_lttng_take_add_stream(struct tr_cursor *in, uint32_t minor,
			      struct tr_lttng_add_stream *message, struct tr_error *err)
{
	if (minor < TR_LTTNG_CHUNKS) {
		if (!take_field(in, OLD_STREAM_NAME_SIZE, "stream name", message->name, err) ||
		    !take_field(in, OLD_PATH_SIZE, "stream path", message->path, err))
			return false;
		message->file_size_limit = tr_take_u64(in);
		message->file_count_limit = tr_take_u64(in);
	} else {
		uint32_t name_size = tr_take_u32(in);
		uint32_t path_size = tr_take_u32(in);
		message->file_size_limit = tr_take_u64(in);
		message->file_count_limit = tr_take_u64(in);
		tr_take_u64(in); /* A chunk id, but streams always start in the current chunk. */
		if (!take_text(in, name_size, "stream name", message->name, err) ||
		    !take_text(in, path_size, "stream path", message->path, err))
			return false;
	}
	if (!tr_lttng_check_length(in, err))
		return false;
	tr_lttng_path_normalise(message->path);
	return true;
}

bool tr_lttng_take_index(struct tr_cursor *in, uint32_t minor, struct tr_lttng_index *message,
			 struct tr_error *err)
{
	bool long_form = minor >= TR_LTTNG_LONG_INDEXES;

	message->handle = tr_take_u64(in);
	message->number = tr_take_u64(in);
	message->entry.packet_bits = tr_take_u64(in);
	message->entry.content_bits = tr_take_u64(in);
	message->entry.begin_time = tr_take_u64(in);
	message->entry.end_time = tr_take_u64(in);
	message->entry.events_discarded = tr_take_u64(in);
	message->entry.class_id = tr_take_u64(in);
	message->entry.instance_id = long_form ? tr_take_u64(in) : 0;
	message->entry.sequence = long_form ? tr_take_u64(in) : 0;
	return tr_lttng_check_length(in, err);
}

bool tr_lttng_take_rotate_streams(struct tr_cursor *in, struct tr_lttng_rotate_streams *message,
				  struct tr_error *err)
{
	uint64_t count = tr_take_u32(in);

	message->has_chunk = tr_take_u8(in) != 0;
	/* The producer's compiler aligns the chunk id, so only the length tells where it is. */
	uint64_t gap = in->left - (sizeof(uint64_t) + count * ROTATION_ENTRY_SIZE);
	if (in->overrun || (gap != 0 && gap != 3 && gap != 7))
		return tr_fail(err, TR_FAULT_PROTOCOL,
			       "the message's length does not fit its %" PRIu64 " streams", count);
	tr_take(in, gap);
	message->chunk = tr_take_u64(in);
	message->entries = *in;
	return true;
}

bool tr_lttng_take_create_chunk(struct tr_cursor *in, struct tr_lttng_create_chunk *message,
				struct tr_error *err)
{
	message->chunk = tr_take_u64(in);
	message->opened_at = tr_take_u64(in);
	uint32_t name_size = tr_take_u32(in);
	return take_text(in, name_size, "chunk name", message->name, err);
}

bool tr_lttng_take_close_chunk(struct tr_cursor *in, struct tr_chunk_closed *message,
			       struct tr_error *err)
{
	static const enum tr_chunk_fate fates[] = { TR_CHUNK_ARCHIVE, TR_CHUNK_KEEP,
						    TR_CHUNK_DELETE };

	message->chunk = tr_take_u64(in);
	message->closed_at = tr_take_u64(in);
	bool has_action = tr_take_u8(in) != 0;
	uint32_t action = tr_take_u32(in);
	if (has_action && action >= TR_COUNT(fates))
		return tr_fail(err, TR_FAULT_PROTOCOL, "action %" PRIu32 " is unknown", action);
	message->fate = has_action ? fates[action] : TR_CHUNK_KEEP;
	return tr_lttng_check_length(in, err);
}

struct tr_lttng_data_header tr_lttng_take_data_header(struct tr_cursor *in)
{
	struct tr_lttng_data_header header;

	tr_take_u64(in); /* never used */
	header.handle = tr_take_u64(in);
	header.number = tr_take_u64(in);
	header.size = tr_take_u32(in);
	header.padding = tr_take_u32(in);
	return header;
}
