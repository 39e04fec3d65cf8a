/* The service of a connection that carries requests. They are answered one by one, in order. */
#pragma once

#include "server/admin/inspector.h"
#include "server/admin/switchboard.h"
#include "server/gate/client.h"

/* Becomes the client's service, and answers its Hello. */
void tr_requests_serve(struct tr_client *client, struct tr_clerk *clerk,
		       struct tr_inspector *inspector, struct tr_switchboard *switchboard);
