/* Answers a request with what a child prints. It blocks, on the connection's own thread. */
#pragma once

#include "client/web/routes.h"

#include <microhttpd.h>

enum MHD_Result tr_web_run(struct MHD_Connection *connection, const struct tr_web_command *command);
