/* Finds what each session holds and can spare. These calls block. */
#pragma once

#include "server/retention/policy.h"
#include "server/store/volume.h"

struct tr_survey {
	struct tr_holding *holdings; /* each has a reference to its session */
	size_t count;
	uint64_t capacity; /* of the file system, or 0 if unknown */
	uint64_t free_bytes;
};

/* With `verify`, ended sessions whose directories were taken away leave the registry. */
struct tr_survey tr_survey_take(struct tr_volume *volume, bool verify);
void tr_survey_free(struct tr_survey *survey);
