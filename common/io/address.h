/* Network addresses as people write them. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

struct tr_address {
	char host[256]; /* empty for all of this machine's addresses */
	uint16_t port;
};

struct tr_address_text {
	char text[272];
};

/* HOST, HOST:PORT, :PORT or [IPV6]:PORT, each with or without tcp:// or tcp6:// in front. */
bool tr_address_parse(const char *text, uint16_t default_port, struct tr_address *address,
		      struct tr_error *err) TR_MUST_CHECK;

/* HOST:PORT, which tr_address_parse() reads back. */
struct tr_address_text tr_address_text(const struct tr_address *address);

/* The other end of a connected socket: its numeric address, or "local" for a Unix socket. */
struct tr_address_text tr_address_of_peer(int fd);

/* Whether the host is plainly this machine: "localhost" or a loopback address. */
bool tr_address_is_loopback(const struct tr_address *address);
