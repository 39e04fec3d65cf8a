/* The page's files, which the build puts into the program. */
#pragma once

#include "common/base/bytes.h"

struct tr_web_asset {
	const char *path; /* below client/web, and below the secret in a URL */
	struct tr_bytes content;
};

/* Ends with a NULL path. */
extern const struct tr_web_asset tr_web_assets[];
