/* What earlier runs of the relay left in the output folder. */
#pragma once

#include "server/server.h"

/* Before the loops run: registers every stored session, and starts to recover the unfinished. */
void tr_restore_sessions(struct tr_server *server);
