/* Telling this machine from others. */
#pragma once

#include "common/io/address.h"

/*
 * Whether the host is, or resolves to, an address of this machine. It blocks: for a second on each
 * name server that does not answer. A name that does not resolve counts as another machine's.
 */
bool tr_is_this_machine(const struct tr_address *address);
