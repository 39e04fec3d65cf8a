#include "common/base/config.h"

#include "common/base/memory.h"
#include "common/base/nearest.h"
#include "common/base/text.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_LINE 4096 /* with its comment; inih has a lower limit on the rest */
#define BLANKS " \t"
#define QUOTES "\"'"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reading {
	FILE *file;
	int line_number;
	tr_ini_callback *callback;
	void *context;
	struct tr_error *err; /* the first fault, which ends the reading */
};

/* A line ends with LF, CR or both. Returns false at the file's end too. */
static bool read_line(struct reading *reading, char line[MAX_LINE])
{
	size_t length = 0;
	int byte = getc(reading->file);

	if (byte == EOF)
		return false;
	if (++reading->line_number == 1 && byte >= 0xfe)
		return tr_fail(reading->err, TR_FAULT_USAGE,
			       "the file is UTF-16; save it as UTF-8");
	for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc(reading->file)) {
		if (byte == '\0' || length == MAX_LINE - 1)
			return tr_fail(reading->err, TR_FAULT_USAGE,
				       "this is not a line of text; save the file as UTF-8");
		line[length++] = (char)byte;
	}
	line[length] = '\0';
	if (byte == '\r') {
		byte = getc(reading->file);
		if (byte != '\n')
			ungetc(byte, reading->file);
	}
	return true;
}

/* They come with text that is pasted from a page. */
static void replace_no_break_spaces(char *line)
{
	for (char *at = strstr(line, NO_BREAK_SPACE); at; at = strstr(at, NO_BREAK_SPACE)) {
		*at = ' ';
		memmove(at + 1, at + 2, strlen(at + 2) + 1);
	}
}

/* A comment starts with # or ; at the start or after a blank, but not within a quoted value. */
static void cut_comment(char *line)
{
	char *value = line + strcspn(line, "=:#;");
	char *at = line;

	if (*value == '=' || *value == ':') {
		value += 1 + strspn(value + 1, BLANKS);
		if (*value && strchr(QUOTES, *value) && strchr(value + 1, *value))
			at = strchr(value + 1, *value);
	}
	while (*at && !(strchr("#;", *at) && (at == line || strchr(BLANKS, at[-1]))))
		at++;
	while (at > line && strchr(BLANKS, at[-1]))
		at--;
	*at = '\0';
}

/* Indentation is dropped because inih would take the line as more of the previous value. */
static char *next_line(char *to, int capacity, void *context)
{
	struct reading *reading = context;
	char line[MAX_LINE];
	char *start = line;

	if (reading->err->fault || !read_line(reading, line))
		return NULL;
	replace_no_break_spaces(line);
	if (tr_text_starts_with(line, BYTE_ORDER_MARK))
		start += strlen(BYTE_ORDER_MARK);
	start += strspn(start, BLANKS);
	cut_comment(start);
	if (tr_text_print(to, (size_t)capacity, "%s\n", start))
		return to;
	tr_error_set(reading->err, TR_FAULT_USAGE,
		     "the line is over the limit of %d bytes, not counting a comment",
		     capacity - 2);
	return NULL;
}

static char *trimmed(const char *text)
{
	const char *start = text + strspn(text, BLANKS);
	size_t length = strlen(start);

	while (length > 0 && strchr(BLANKS, start[length - 1]))
		length--;
	return tr_strndup(start, length);
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr(QUOTES, value[0]) && value[length - 1] == value[0];
	char *text = quoted ? tr_strndup(value + 1, length - 2) : tr_strdup(value);
	char *name = trimmed(section);
	bool taken = reading->callback(reading->context, name, key, text, reading->err);

	free(name);
	free(text);
	return taken;
}

bool tr_ini_read(const char *path, const char *what, tr_ini_callback *callback, void *context,
		 struct tr_error *err)
{
	struct reading reading = { fopen(path, "re"), 0, callback, context, err };

	if (!reading.file)
		return tr_fail_errno(err, "cannot read %s %s", what, path);
	err->fault = TR_FAULT_NONE;
	int bad_line = ini_parse_stream(next_line, &reading, on_key, &reading);
	if (ferror(reading.file)) {
		tr_error_set_errno(err, "cannot read %s %s", what, path);
		fclose(reading.file);
		return false;
	}
	fclose(reading.file);

	if (bad_line != 0 && (!err->fault || bad_line < reading.line_number)) {
		tr_error_set(err, TR_FAULT_USAGE, "expected 'key = value' or '[section]'");
		reading.line_number = bad_line;
	}
	if (err->fault)
		tr_error_prefix(err, "%s, line %d", path, reading.line_number);
	return !err->fault;
}

struct application {
	const struct tr_usage *usage;
	bool section_only;
	const struct tr_option **assigned; /* by this file so far */
	size_t assigned_count;
};

static bool is_meant_for(const char *section, const char *own)
{
	struct tr_nearest nearest = { .wanted = section };

	tr_nearest_offer(&nearest, own);
	return nearest.count > 0 || strcasestr(section, own) || strcasestr(own, section);
}

/* Other programs' sections are skipped, which must not happen to [relay] or [agnet]. */
static bool check_other_section(const struct application *application, const char *section,
				struct tr_error *err)
{
	const struct tr_usage *usage = application->usage;

	if (usage->strict && !application->section_only && usage->section &&
	    is_meant_for(section, usage->section))
		return tr_fail(err, TR_FAULT_USAGE, "unknown section [%s]; write [%s]", section,
			       usage->section);
	return true;
}

static bool refuse_key(const struct tr_usage *usage, const char *key, struct tr_error *err)
{
	struct tr_nearest nearest = { .wanted = key, .however_far = true };

	for (const struct tr_option *option = usage->options; option->name; option++)
		tr_nearest_offer(&nearest, option->name);
	while (nearest.count > 1 &&
	       nearest.names[nearest.count - 1].distance > nearest.names[0].distance)
		nearest.count--;
	tr_error_set(err, TR_FAULT_USAGE, "unknown key '%s'", key);
	tr_nearest_advise(&nearest, err);
	return false;
}

static bool was_assigned(const struct application *application, const struct tr_option *option)
{
	for (size_t i = 0; i < application->assigned_count; i++)
		if (application->assigned[i] == option)
			return true;
	return false;
}

static bool takes_path(const struct tr_option *option)
{
	return option->argument &&
	       (strcmp(option->argument, "DIR") == 0 || strcmp(option->argument, "FILE") == 0);
}

/* As on a command line: ~/ is the home folder, and a repeatable option's values add up. */
static bool assign(struct application *application, const struct tr_option *option,
		   const char *value, struct tr_error *err)
{
	const char *home = getenv("HOME");
	char *whole = NULL;

	if (takes_path(option) && value[0] == '~') {
		if (!home || !*home || (value[1] && value[1] != '/'))
			return tr_fail(err, TR_FAULT_USAGE,
				       "cannot tell which folder '%s' is; write its whole path",
				       value);
		whole = tr_format("%s%s", home, value + 1);
	}
	if (!was_assigned(application, option)) {
		TR_APPEND(application->assigned, application->assigned_count, option);
	} else if (option->repeatable) {
		char *last = whole;
		whole = tr_format("%s,%s", *option->text, last ? last : value);
		free(last);
	}
	bool assigned = tr_option_assign(option, whole ? whole : value, err);
	free(whole);
	return assigned;
}

static bool apply_key(void *context, const char *section, const char *key, const char *value,
		      struct tr_error *err)
{
	struct application *application = context;
	const struct tr_usage *usage = application->usage;
	bool in_own_section = usage->section && strcasecmp(section, usage->section) == 0;

	if (!in_own_section && (*section || application->section_only))
		return check_other_section(application, section, err);
	const struct tr_option *option =
		tr_option_find(usage, tr_text_starts_with(key, "--") ? key + 2 : key);
	if (!option && !in_own_section && !usage->strict)
		return true;
	if (!option)
		return refuse_key(usage, key, err);
	if (!*value)
		return tr_fail(err, TR_FAULT_USAGE,
			       "'%s' has no value; give one, or remove the line", key);
	/* inih takes " ;" for a comment even between quotes. */
	if (strchr(QUOTES, value[0]) && !strchr(value + 1, value[0]))
		return tr_fail(err, TR_FAULT_USAGE,
			       "the quote is not closed before the line's end or a ' ;'");
	if (tr_text_starts_with(value, "\u201c") || tr_text_starts_with(value, "\u2018"))
		return tr_fail(err, TR_FAULT_USAGE,
			       "the value begins with a curly quote; write \" or no quotes");
	return assign(application, option, value, err);
}

bool tr_config_apply(const struct tr_usage *usage, const char *path, bool section_only,
		     struct tr_error *err)
{
	struct application application = { usage, .section_only = section_only };
	bool applied = tr_ini_read(path, "the configuration file", apply_key, &application, err);

	free(application.assigned);
	return applied;
}
