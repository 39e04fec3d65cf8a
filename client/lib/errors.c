/* Each thread's last error, and the checks of arguments. */
#include "client/lib/internal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[512];

const char *tracerelay_error(void)
{
	return last_error;
}

void tr_lib_set_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(last_error, sizeof(last_error), format, arguments);
	va_end(arguments);
}

static const char *remedy_for(int code)
{
	switch (code) {
	case ENOSPC:
	case ENOMEM:
		return "; use fewer or smaller packets, or make room there";
	case EFBIG:
		return "; raise the limit on file sizes (ulimit -f)";
	case EACCES:
	case ENOENT:
	case ENOTDIR:
	case EROFS:
		return "; set TRACERELAY_RINGS, for the agent too, to a folder that both can write";
	default:
		return "";
	}
}

int tr_lib_fail_system(int code, const char *action, const char *path)
{
	char meaning[128];

	return tr_lib_fail(code, "cannot %s %.200s: %s%s", action, path,
			   strerror_r(code, meaning, sizeof(meaning)), remedy_for(code));
}

int tr_lib_set_name(char field[TR_RING_NAME_SIZE], const char *what, const char *name,
		    size_t longest)
{
	if (!name || !*name)
		return tr_lib_fail(EINVAL, "the %s is missing; set it in the options", what);
	size_t length = strlen(name);
	if (length > longest || *name == '.' || strchr(name, '/'))
		return tr_lib_fail(EINVAL,
				   "the %s '%.60s' cannot name a file; use at most %zu bytes, with "
				   "no slash and no leading dot",
				   what, name, longest);
	memcpy(field, name, length + 1);
	return 0;
}

int tr_lib_check_reserved(const uint32_t *fields, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*fields); i++)
		if (fields[i] != 0)
			return tr_lib_fail(EINVAL, "the options have a field that " PACKAGE_STRING
						   " does not know; zero them before you set any");
	return 0;
}

int tr_lib_check_owner(const struct tracerelay_session *session)
{
	if (session->is_inherited)
		return tr_lib_fail(ESRCH, "the session was opened before fork(); open another");
	return 0;
}
