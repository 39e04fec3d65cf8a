/* The archive's key: from the AWS_* variables or a file that is named, and from nowhere else. */
#pragma once

#include "common/base/error.h"

struct tr_credentials {
	char *key_id;
	char *secret;
	char *token; /* or NULL */
};

/* `file` is NULL for the variables. Release them even if this fails. */
bool tr_credentials_load(const char *file, struct tr_credentials *credentials,
			 struct tr_error *err) TR_MUST_CHECK;
void tr_credentials_release(struct tr_credentials *credentials);

/* Whether a server's text repeats any of them, and so must not be shown. */
bool tr_credentials_appear_in(const struct tr_credentials *credentials, const char *text);
