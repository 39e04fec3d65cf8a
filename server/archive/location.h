/* Where the archive is: the options and the AWS_* variables, checked. */
#pragma once

#include "common/base/error.h"

/* As given. Each may be NULL. */
struct tr_archive_settings {
	const char *url;
	const char *endpoint;
	const char *region;
	const char *credentials; /* a file */
	const char *name;
};

struct tr_location {
	char *bucket;
	char *prefix;	  /* "", or ending in a slash */
	char *bucket_url; /* ends in a slash */
	char *region;
	char *credentials_file; /* or NULL, for the variables */
	char *authority_file;	/* or NULL, for the system's */
	char *root;		/* the prefix and the relay's name, ending in a slash */
};

/* Leaves `root` NULL. Release it even if this fails. */
bool tr_location_parse(const struct tr_archive_settings *settings, struct tr_location *location,
		       struct tr_error *err) TR_MUST_CHECK;

bool tr_location_set_name(struct tr_location *location, const char *name,
			  struct tr_error *err) TR_MUST_CHECK;

void tr_location_release(struct tr_location *location);

/* NULL if it is not set, or is empty. */
const char *tr_aws_variable(const char *name);
