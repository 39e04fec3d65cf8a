/* `top`'s report on one daemon, for people. */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* On standard output. Its tables are cut so that it takes no more than `lines`, if that can be. */
void tr_top_print(const json_t *daemon, size_t lines);
