#include "common/base/log_limit.h"

#include "common/base/text.h"

static struct tr_log_kind *kind_of(struct tr_log_limit *limit, const char *format)
{
	for (size_t i = 0; i < limit->count; i++)
		if (limit->kinds[i].format == format)
			return &limit->kinds[i];
	if (limit->count < TR_LOG_KINDS)
		limit->kinds[limit->count++] = (struct tr_log_kind){ .format = format };
	return &limit->kinds[limit->count - 1];
}

/* Not the seeded hash, whose own failure is logged. */
static size_t slot_of(const char *source)
{
	uint32_t hash = 0;

	for (; *source; source++)
		hash = hash * 31 + (uint8_t)*source;
	return hash % TR_LOG_SOURCES;
}

bool tr_log_limit_admit(struct tr_log_limit *limit, const char *format, const char *source,
			enum tr_log_level level, const char *line)
{
	struct tr_log_kind *kind = kind_of(limit, format);
	uint8_t *of_source = &kind->passed_of[slot_of(source)];

	if (*of_source < TR_LOG_LINES_PER_SOURCE && kind->passed < TR_LOG_LINES_PER_KIND) {
		(*of_source)++;
		kind->passed++;
		return true;
	}
	if (kind->suppressed++ == 0) {
		kind->level = level;
		tr_text_print(kind->example, sizeof(kind->example), "%s", line);
	}
	return false;
}

bool tr_log_limit_settle(struct tr_log_limit *limit, uint64_t now_ms, struct tr_log_kind *lost)
{
	if (now_ms - limit->began_at_ms < TR_LOG_PERIOD_MS)
		return false;
	while (limit->count > 0) {
		*lost = limit->kinds[--limit->count];
		if (lost->suppressed > 0)
			return true;
	}
	limit->began_at_ms = now_ms;
	return false;
}
