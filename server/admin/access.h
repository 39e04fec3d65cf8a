/* Which role may ask for what. */
#pragma once

#include "proto/link.h"

/*
 * Whether `role` may send this request, or a Hello that offers a session. Anything else is refused
 * too: with TR_FAULT_USAGE if it may be a request that this relay lacks, else as out of order.
 */
bool tr_access_check(Tracerelay__Role role, const Tracerelay__Message *message,
		     struct tr_error *err) TR_MUST_CHECK;
