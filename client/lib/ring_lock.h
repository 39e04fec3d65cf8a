/* The locks by which a ring's program and its agent each see that the other is there. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

static inline struct flock tr_ring_lock_on(int byte)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
}

static inline bool tr_ring_lock(int fd, int byte)
{
	struct flock lock = tr_ring_lock_on(byte);

	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static inline bool tr_ring_is_locked(int fd, int byte)
{
	struct flock lock = tr_ring_lock_on(byte);

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
