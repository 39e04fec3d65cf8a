/*
 * Writes protobuf fields straight into a buffer. protobuf-c would need each event's fields built
 * into a tree of structures first.
 */
#pragma once

#include "common/base/buffer.h"

void tr_wire_put_number(struct tr_buffer *out, unsigned field, uint64_t value);
void tr_wire_put_double(struct tr_buffer *out, unsigned field, double value);

/* A byte that is not UTF-8 becomes U+FFFD. */
void tr_wire_put_text(struct tr_buffer *out, unsigned field, const char *text);

/* What is appended between these two is the field's value. Nothing may be consumed meanwhile. */
size_t tr_wire_begin(struct tr_buffer *out, unsigned field);
void tr_wire_end(struct tr_buffer *out, size_t start);
