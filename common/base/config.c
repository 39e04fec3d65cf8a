#include "common/base/config.h"

#include "common/base/memory.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct reading {
	const struct tr_usage *usage;
	bool section_only;
	FILE *file;
	int line_number;
	struct tr_error *err; /* the first fault, which ends the reading */
};

/* Indentation is dropped because inih would take the line as more of the previous value. */
static char *next_line(char *line, int capacity, void *context)
{
	struct reading *reading = context;

	if (reading->err->fault || !fgets(line, capacity, reading->file))
		return NULL;
	reading->line_number++;
	if (reading->line_number == 1 && (uint8_t)line[0] >= 0xfe) {
		tr_error_set(reading->err, TR_FAULT_USAGE, "the file is UTF-16; save it as UTF-8");
		return NULL;
	}
	if (!strchr(line, '\n') && !feof(reading->file)) {
		tr_error_set(reading->err, TR_FAULT_USAGE,
			     "the line is not text of at most %d bytes", capacity - 2);
		return NULL;
	}
	const char *start = line + strspn(line, " \t");
	return memmove(line, start, strlen(start) + 1);
}

static char *unquoted(const char *value)
{
	size_t length = strlen(value);

	if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0])
		return tr_strndup(value + 1, length - 2);
	return tr_strdup(value);
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	const struct tr_usage *usage = reading->usage;
	bool in_own_section = usage->section && strcasecmp(section, usage->section) == 0;

	if (!in_own_section && (*section || reading->section_only))
		return true;
	const struct tr_option *option = tr_option_find(usage, key);
	if (!option && !in_own_section && !usage->strict)
		return true;
	if (!option)
		return tr_fail(reading->err, TR_FAULT_USAGE, "unknown key '%s'", key);

	char *text = unquoted(value);
	bool assigned = tr_option_assign(option, text, reading->err);
	free(text);
	return assigned;
}

bool tr_config_apply(const struct tr_usage *usage, const char *path, bool section_only,
		     struct tr_error *err)
{
	struct reading reading = { usage, section_only, fopen(path, "re"), 0, err };

	if (!reading.file)
		return tr_fail_errno(err, "cannot read the configuration file %s", path);
	err->fault = TR_FAULT_NONE;
	int bad_line = ini_parse_stream(next_line, &reading, on_key, &reading);
	if (ferror(reading.file))
		tr_error_set_errno(err, "cannot read it");
	fclose(reading.file);

	if (bad_line != 0 && (!err->fault || bad_line < reading.line_number)) {
		tr_error_set(err, TR_FAULT_USAGE, "expected 'key = value' or '[section]'");
		reading.line_number = bad_line;
	}
	if (err->fault)
		tr_error_prefix(err, "%s, line %d", path, reading.line_number);
	return !err->fault;
}
