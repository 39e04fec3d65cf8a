/* Who may connect, and as what. */
#pragma once

#include "common/base/error.h"

struct tr_peers;

/* Reads the table from the state folder, or starts an empty one. Returns NULL on failure. */
struct tr_peers *tr_peers_open(int state_fd, const char *state_path, struct tr_error *err);

/* After the loops have ended. Accepts NULL. */
void tr_peers_free(struct tr_peers *peers);

/* From any thread, without waiting for a disk. Any letter case matches; so do revoked names. */
bool tr_peers_is_enrolled(struct tr_peers *peers, const char *name);
