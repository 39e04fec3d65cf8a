#include "common/base/memory.h"

#include "common/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
	if (!memory) {
		tr_log_error("out of memory");
		abort();
	}
	return memory;
}

void *tr_alloc(size_t count, size_t size)
{
	return checked(calloc(TR_MAX(count, 1), TR_MAX(size, 1)));
}

void *tr_realloc(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, TR_MAX(count, 1), TR_MAX(size, 1)));
}

char *tr_strdup(const char *text)
{
	return checked(strdup(text));
}

char *tr_strndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *tr_format(const char *format, ...)
{
	char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

void *tr_grow(void *array, size_t count, size_t size)
{
	bool at_power_of_two = (count & (count - 1)) == 0;

	return at_power_of_two || !array ? tr_realloc(array, count * 2, size) : array;
}
