/*
 * What the library's files share. It runs inside other people's programs, so it uses nothing of
 * common/, which aborts when memory is short and writes a log.
 */
#pragma once

#include "client/lib/ring_format.h"
#include "include/tracerelay.h"

#define TR_LIB_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

struct tracerelay_stream {
	struct tracerelay_session *session;
	struct tr_ring_stream *shared;
	struct tr_ring_shape shape; /* a copy, which stray writes to the ring cannot reach */
	bool overwrites;
};

struct tracerelay_session {
	struct tr_ring_header *shared;
	struct tr_ring_identity identity;
	int fd;
	bool is_inherited; /* through fork(): its memory is private, and its descriptors closed */
	char *folder;
	char *path;

	/* These change under the library's lock. */
	uint64_t file_size;
	uint32_t metadata_size;
	int request_fd;
	uint32_t requests_answered;
	struct tracerelay_session *next;
	_Atomic uint32_t stream_count;
	struct tracerelay_stream *streams[TR_RING_MAX_STREAMS];
};

/* errors.c */

/* Both set this thread's error, and return `-code`. The second adds the meaning of `code`. */
void tr_lib_set_error(const char *format, ...) TR_LIB_PRINTF(1);
int tr_lib_fail_system(int code, const char *action, const char *path);
#define tr_lib_fail(code, ...) (tr_lib_set_error(__VA_ARGS__), -(code))

/* Checks `name`, and copies it to a field of the ring. */
int tr_lib_set_name(char field[TR_RING_NAME_SIZE], const char *what, const char *name,
		    size_t longest);

int tr_lib_check_reserved(const uint32_t *fields, size_t size);

/* Fails in the child of a fork. */
int tr_lib_check_owner(const struct tracerelay_session *session);

/* process.c */

/* One lock for all that is slow. It holds off fork() and the thread's cancellation. */
void tr_lib_lock(void);
void tr_lib_unlock(void);

/* Under the lock: the sessions that a child must let go of. */
int tr_lib_remember(struct tracerelay_session *session);
void tr_lib_forget(struct tracerelay_session *session);

/* file.c, all under the lock */

/* Makes the ring of a session that has its identity and folder, and shows it to agents. */
int tr_lib_create_file(struct tracerelay_session *session);

/* Adds a stream's memory, zeroed, to the end of the file. */
int tr_lib_extend_file(struct tracerelay_session *session, uint64_t size, void **memory);

int tr_lib_write_file(struct tracerelay_session *session, uint64_t offset, const void *data,
		      size_t size);

/* session.c */

/* Under the lock. */
int tr_lib_open(const struct tr_ring_identity *identity, const char *folder,
		struct tracerelay_session **session);

/* waiting.c */

/* Safe in a signal handler. */
void tr_lib_wake_agent(const struct tracerelay_session *session);
uint64_t tr_lib_monotonic_ns(void);
