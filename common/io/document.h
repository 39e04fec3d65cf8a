/* Small state files: JSON objects that start with a version, for their owner alone. These block. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

struct tr_document {
	const char *folder;
	const char *name;
	int version;
};

/* Returns an object to release, or NULL. A missing file has ENOENT in `err->code`. */
json_t *tr_document_load(struct tr_document document, struct tr_error *err);

/* Replaces the file durably with the version and `fields`, which it releases. */
bool tr_document_save(struct tr_document document, json_t *fields,
		      struct tr_error *err) TR_MUST_CHECK;

/* Fills `err` for a file whose fields make no sense. The caller adds the remedy. */
void tr_document_set_damaged(struct tr_document document, const char *why, struct tr_error *err);

/* The string of this name in an object, or "". */
const char *tr_json_text(const json_t *object, const char *name);
