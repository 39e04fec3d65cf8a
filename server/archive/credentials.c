#include "server/archive/credentials.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/io/fs.h"
#include "server/archive/location.h"

#include <string.h>

#define MAX_FILE_SIZE TR_MIB
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void replace(char **field, const char *value)
{
	if (*field)
		explicit_bzero(*field, strlen(*field));
	free(*field);
	*field = value && *value ? tr_strdup(value) : NULL;
}

static char *trim(char *text)
{
	size_t length = strlen(text += strspn(text, BLANKS));

	while (length > 0 && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

static void take_key(struct tr_credentials *credentials, const char *key, const char *value)
{
	if (strcasecmp(key, "aws_access_key_id") == 0)
		replace(&credentials->key_id, value);
	else if (strcasecmp(key, "aws_secret_access_key") == 0)
		replace(&credentials->secret, value);
	else if (strcasecmp(key, "aws_session_token") == 0)
		replace(&credentials->token, value);
}

/* Not tr_ini_read(): a session token is longer than its lines, and its errors quote the file. */
static void take_profile(char *text, const char *profile, struct tr_credentials *credentials)
{
	bool wanted = true;

	if (tr_text_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	for (char *line; (line = strsep(&text, "\r\n"));) {
		line = trim(line);
		if (*line == '[') {
			line++;
			wanted = strcmp(trim(strsep(&line, "]")), profile) == 0;
		} else if (wanted && strchr(line, '=')) {
			const char *key = trim(strsep(&line, "="));
			take_key(credentials, key, trim(line));
		}
	}
}

static bool read_file(const char *file, struct tr_credentials *credentials, struct tr_error *err)
{
	const char *profile = tr_aws_variable("AWS_PROFILE");
	struct tr_buffer text = { 0 };
	bool loaded = tr_fs_load(AT_FDCWD, file, MAX_FILE_SIZE, &text, err);

	if (!profile)
		profile = "default";
	tr_put_u8(&text, 0);
	if (loaded)
		take_profile((char *)text.memory, profile, credentials);
	else
		tr_error_prefix(err, "the archive has no credentials");
	explicit_bzero(text.memory, text.capacity);
	tr_buffer_free(&text);
	return loaded && ((credentials->key_id && credentials->secret) ||
			  tr_fail(err, TR_FAULT_USAGE,
				  "%s needs aws_access_key_id and aws_secret_access_key under [%s]",
				  file, profile));
}

static bool read_variables(struct tr_credentials *credentials, struct tr_error *err)
{
	replace(&credentials->key_id, tr_aws_variable("AWS_ACCESS_KEY_ID"));
	replace(&credentials->secret, tr_aws_variable("AWS_SECRET_ACCESS_KEY"));
	replace(&credentials->token, tr_aws_variable("AWS_SESSION_TOKEN"));
	return (credentials->key_id && credentials->secret) ||
	       tr_fail(err, TR_FAULT_USAGE,
		       "--archive needs a key; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
		       "name a file with --archive-credentials");
}

static bool fits_a_header(const char *text)
{
	for (; text && *text; text++)
		if (*text <= ' ' || *text > '~')
			return false;
	return true;
}

bool tr_credentials_load(const char *file, struct tr_credentials *credentials, struct tr_error *err)
{
	*credentials = (struct tr_credentials){ 0 };
	if (!(file ? read_file(file, credentials, err) : read_variables(credentials, err)))
		return false;
	return (fits_a_header(credentials->key_id) && fits_a_header(credentials->secret) &&
		fits_a_header(credentials->token)) ||
	       tr_fail(err, TR_FAULT_USAGE,
		       "the archive's credentials hold a space, a line break or a character that "
		       "is "
		       "not ASCII; copy them again");
}

void tr_credentials_release(struct tr_credentials *credentials)
{
	replace(&credentials->key_id, NULL);
	replace(&credentials->secret, NULL);
	replace(&credentials->token, NULL);
}

bool tr_credentials_appear_in(const struct tr_credentials *credentials, const char *text)
{
	return strstr(text, credentials->key_id) || strstr(text, credentials->secret) ||
	       (credentials->token && strstr(text, credentials->token));
}
