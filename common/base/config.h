/* Configuration files: INI, with the long names of options as keys. */
#pragma once

#include "common/base/options.h"

/* Assigns the options that the file sets. With `section_only`, keys before any section are left. */
bool tr_config_apply(const struct tr_usage *usage, const char *path, bool section_only,
		     struct tr_error *err) TR_MUST_CHECK;
