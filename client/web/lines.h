/*
 * Joins a child's output and its messages into one stream of JSON lines. The lines that the
 * dashboard adds are those with the key "dashboard".
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/memory.h"

#define TR_WEB_MAX_LINE TR_MIB
#define TR_WEB_MAX_MESSAGE (4 * TR_KIB)

/* Starts as all zeros. The caller appends to the first two, and consumes the third. */
struct tr_web_lines {
	struct tr_buffer output;
	struct tr_buffer messages;
	struct tr_buffer ready;
	bool skipping; /* the rest of a line that is too long */
};

/* Moves each whole line to `ready`. */
void tr_web_lines_advance(struct tr_web_lines *lines);

/* Adds the last line, which says whether the child succeeded. */
void tr_web_lines_finish(struct tr_web_lines *lines, bool succeeded);

void tr_web_lines_free(struct tr_web_lines *lines);

/*
 * Takes the next line of a child's messages, without the program's name, as printable text to
 * free. Returns NULL if there is none yet. With `ended`, a line needs no line break.
 */
char *tr_web_take_message(struct tr_buffer *messages, bool ended);
