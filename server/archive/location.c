#include "server/archive/location.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

#define SCHEME "s3://"
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define NAME_CHARACTERS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._"
#define MAX_NAME 64
#define MAX_PREFIX 256

const char *tr_aws_variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *first_of(const char *option, const char *variable, const char *older_variable)
{
	if (option)
		return option;
	return tr_aws_variable(variable) ? tr_aws_variable(variable)
					 : tr_aws_variable(older_variable);
}

static bool is_name(const char *text)
{
	size_t length = strlen(text);

	return length > 0 && length <= MAX_NAME && *text != '.' &&
	       strspn(text, NAME_CHARACTERS) == length;
}

/* No error repeats what was given, in case someone put a password there. */
static bool parse_url(const char *url, struct tr_location *location, struct tr_error *err)
{
	const char *bucket = tr_text_starts_with(url, SCHEME) ? url + strlen(SCHEME) : "";
	const char *rest = strchrnul(bucket, '/');

	location->bucket = tr_strndup(bucket, (size_t)(rest - bucket));
	if (!is_name(location->bucket))
		return tr_fail(err, TR_FAULT_USAGE,
			       "--archive takes s3://BUCKET or s3://BUCKET/PREFIX");
	if (strlen(rest) > MAX_PREFIX || strstr(rest, "//") || strstr(rest, "/.") ||
	    !tr_text_is_printable(rest))
		return tr_fail(err, TR_FAULT_USAGE,
			       "the prefix of --archive may have %d bytes, and no part that is "
			       "empty or starts with a dot",
			       MAX_PREFIX);
	rest += *rest == '/';
	location->prefix =
		tr_format("%s%s", rest, !*rest || tr_text_ends_with(rest, "/") ? "" : "/");
	return true;
}

static bool use_endpoint(const char *endpoint, struct tr_location *location, struct tr_error *err)
{
	bool has_scheme = tr_text_starts_with(endpoint, "https://") ||
			  tr_text_starts_with(endpoint, "http://");
	const char *host = has_scheme ? strstr(endpoint, "//") + 2 : "";
	size_t length = strspn(host, NAME_CHARACTERS ":[]");

	if (length == 0 || (host[length] && strcmp(host + length, "/") != 0))
		return tr_fail(
			err, TR_FAULT_USAGE,
			"--archive-endpoint takes https://HOST[:PORT] or http://HOST[:PORT], "
			"with no path and no password");
	location->bucket_url =
		tr_format("%.*s/%s/", (int)(host + length - endpoint), endpoint, location->bucket);
	return true;
}

/* Amazon's certificate covers a bucket's host name only if that is a single label. */
static void use_amazon(struct tr_location *location)
{
	const char *bucket = location->bucket;
	const char *domain =
		tr_text_starts_with(location->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";

	location->bucket_url =
		bucket[strspn(bucket, LOWER_CASE_AND_DIGITS "-")]
			? tr_format("https://s3.%s.%s/%s/", location->region, domain, bucket)
			: tr_format("https://%s.s3.%s.%s/", bucket, location->region, domain);
}

static char *copy_if_set(const char *text)
{
	return text ? tr_strdup(text) : NULL;
}

bool tr_location_parse(const struct tr_archive_settings *settings, struct tr_location *location,
		       struct tr_error *err)
{
	const char *region = first_of(settings->region, "AWS_REGION", "AWS_DEFAULT_REGION");
	const char *endpoint =
		first_of(settings->endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
	const char *file = settings->credentials;

	if (!file && !tr_aws_variable("AWS_ACCESS_KEY_ID"))
		file = tr_aws_variable("AWS_SHARED_CREDENTIALS_FILE");
	*location = (struct tr_location){
		.region = tr_strdup(region ? region : "us-east-1"),
		.credentials_file = copy_if_set(file),
		.authority_file = copy_if_set(tr_aws_variable("AWS_CA_BUNDLE")),
	};
	if (!is_name(location->region) || strchr(location->region, '.'))
		return tr_fail(err, TR_FAULT_USAGE,
			       "--archive-region takes a name such as eu-west-1");
	if (!parse_url(settings->url, location, err))
		return false;
	if (endpoint)
		return use_endpoint(endpoint, location, err);
	use_amazon(location);
	return true;
}

bool tr_location_set_name(struct tr_location *location, const char *name, struct tr_error *err)
{
	if (!is_name(name))
		return tr_fail(err, TR_FAULT_USAGE,
			       "'%.80s' cannot name this relay in the archive; give --archive-name "
			       "up to %d letters, digits, '-', '_' and '.'",
			       name, MAX_NAME);
	location->root = tr_format("%s%s/", location->prefix, name);
	return true;
}

void tr_location_release(struct tr_location *location)
{
	free(location->bucket);
	free(location->prefix);
	free(location->bucket_url);
	free(location->region);
	free(location->credentials_file);
	free(location->authority_file);
	free(location->root);
	*location = (struct tr_location){ 0 };
}
