/* A relay's sessions as the document that `ls --json` prints. docs/listing.md gives its fields. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/*
 * The sessions that match "HOST/SESSION" or "SESSION", by host, name and age. Returns an array to
 * release, or NULL. With `streams`, a session whose streams cannot be had is logged, and has null
 * for its "buffer_sets". All text in it is safe to print.
 */
json_t *tr_listing_fetch(const char *state, const char *pattern, bool streams,
			 struct tr_error *err);
