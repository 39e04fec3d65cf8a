/* Takes over the terminal, and gives it back however the program ends or is suspended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns false, and changes nothing, unless standard output is a capable terminal. */
bool tr_screen_open(void);
void tr_screen_close(void);

/* Starts a picture, which shows once standard output is flushed. Returns the lines that it has. */
size_t tr_screen_clear(void);

/* Returns false if the user quits. A key, or a new size, ends the wait early. */
bool tr_screen_wait(uint64_t ms);
