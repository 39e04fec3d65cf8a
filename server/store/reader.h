/*
 * Reads the packets and metadata of a session, also while it is being written. These calls block,
 * so they belong on a worker.
 */
#pragma once

#include "common/base/buffer.h"
#include "server/registry/catalog.h"

#define TR_MAX_STORED_METADATA (64 * TR_MIB) /* of one trace, for it to be read */

enum tr_read {
	TR_READ_OK,
	TR_READ_MOVING, /* files are being moved or removed; try again shortly */
	TR_READ_FAILED,
};

/* A packet stays readable through `fd`, even after its file was removed. */
struct tr_stored_packet {
	int fd; /* the caller's to close; -1 if there is no such packet */
	char *path;
	uint64_t ordinal; /* without a packet, the number of packets so far */
	uint64_t offset;
	struct tr_index_entry index;
};

/* Opens the oldest packet from `ordinal` on, passing over files that are gone. */
enum tr_read tr_reader_open_packet(int output_fd, struct tr_catalog *catalog,
				   const struct tr_stream *stream, uint64_t ordinal,
				   struct tr_stored_packet *packet,
				   struct tr_error *err) TR_MUST_CHECK;

/* Accepts one without a descriptor. */
void tr_stored_packet_close(struct tr_stored_packet *packet);

/* Replaces `text` with the stream's fullest metadata, without any packet headers and padding. */
enum tr_read tr_reader_load_metadata(int output_fd, struct tr_catalog *catalog,
				     const struct tr_stream *stream, struct tr_buffer *text,
				     struct tr_error *err) TR_MUST_CHECK;
