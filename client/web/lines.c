#include "client/web/lines.h"

#include "common/base/text.h"

#include <jansson.h>
#include <string.h>

#define PROGRAM_PREFIX "tracerelay: "

/* Releases `object`. */
static void put_object(struct tr_buffer *to, json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT);

	if (!text)
		abort();
	tr_put(to, text, strlen(text));
	tr_put_u8(to, '\n');
	free(text);
	json_decref(object);
}

static void put_message(struct tr_buffer *to, const char *text)
{
	put_object(to, json_pack("{ssss}", "dashboard", "message", "text", text));
}

static char *make_printable(struct tr_bytes line)
{
	char *raw = tr_strndup((const char *)line.data, line.size);
	size_t capacity = 4 * line.size + 1;
	char *text = tr_alloc(capacity, 1);
	size_t skipped = tr_text_starts_with(raw, PROGRAM_PREFIX) ? strlen(PROGRAM_PREFIX) : 0;

	tr_text_escape(text, capacity, raw + skipped);
	free(raw);
	return text;
}

char *tr_web_take_message(struct tr_buffer *messages, bool ended)
{
	while (tr_buffer_size(messages) > 0 && tr_buffer_bytes(messages).data[0] == '\n')
		tr_buffer_consume(messages, 1);

	struct tr_bytes line = tr_buffer_bytes(messages);
	line.size = TR_MIN(line.size, TR_WEB_MAX_MESSAGE);
	const uint8_t *end = memchr(line.data, '\n', line.size);
	if (end)
		line.size = (size_t)(end - line.data);
	else if (line.size == 0 || (!ended && line.size < TR_WEB_MAX_MESSAGE))
		return NULL;
	char *text = make_printable(line);
	tr_buffer_consume(messages, line.size);
	return text;
}

static void pass_messages(struct tr_web_lines *lines, bool ended)
{
	for (char *text; (text = tr_web_take_message(&lines->messages, ended)); free(text))
		put_message(&lines->ready, text);
}

static void pass_output(struct tr_web_lines *lines)
{
	while (tr_buffer_size(&lines->output) > 0) {
		struct tr_bytes rest = tr_buffer_bytes(&lines->output);
		const uint8_t *end = memchr(rest.data, '\n', rest.size);
		size_t size = end ? (size_t)(end - rest.data) + 1 : rest.size;

		if (!lines->skipping && size > TR_WEB_MAX_LINE) {
			put_message(&lines->ready, "a line of over 1 MiB is left out here; the "
						   "command line shows it");
			lines->skipping = true;
		}
		if (!lines->skipping && !end)
			return;
		if (!lines->skipping)
			tr_put(&lines->ready, rest.data, size);
		tr_buffer_consume(&lines->output, size);
		lines->skipping = !end;
	}
}

void tr_web_lines_advance(struct tr_web_lines *lines)
{
	pass_output(lines);
	pass_messages(lines, false);
}

void tr_web_lines_finish(struct tr_web_lines *lines, bool succeeded)
{
	pass_output(lines);
	pass_messages(lines, true);
	put_object(&lines->ready, json_pack("{sssb}", "dashboard", "end", "ok", succeeded));
}

void tr_web_lines_free(struct tr_web_lines *lines)
{
	tr_buffer_free(&lines->output);
	tr_buffer_free(&lines->messages);
	tr_buffer_free(&lines->ready);
}
