/* Sessions for a live viewer, which change as a script says, and check how they are used. */
#pragma once

#include "proto/live/source.h"
#include "tests/fuzz/fuzz.h"

/* Its context is the viewer's error. */
extern const struct tr_live_source fuzz_source;

void fuzz_source_start(struct tr_cursor *in);
void fuzz_source_change(struct tr_cursor *in);

/* Requires that every feed has been detached. */
void fuzz_source_stop(void);
