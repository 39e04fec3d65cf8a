/* tracerelayd's options. */
#pragma once

#include "common/io/listener.h"

#include <stdbool.h>
#include <stdint.h>

/* Files that take the place of the relay's own authority. All are NULL unless one is in use. */
struct tr_outside_authority {
	const char *certificate;
	const char *key;
	const char *authority;
	const char *roles;
};

struct tr_settings {
	const char *state;
	const char *output;
	struct tr_outside_authority outside;
	struct tr_port link;
	struct tr_port control;
	struct tr_port data;
	struct tr_port live;
	uint64_t threads;
	bool live_hold;
	bool group_by_session;
	bool disallow_clear;
	bool verbose;
};

/* Returns false if the program should exit with `*status` now. */
bool tr_settings_parse(struct tr_settings *settings, int argc, char **argv,
		       int *status) TR_MUST_CHECK;
