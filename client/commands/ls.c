#include "client/commands/commands.h"
#include "client/commands/listing.h"
#include "client/commands/output.h"
#include "common/base/memory.h"
#include "common/base/units.h"
#include "common/io/document.h"
#include "common/io/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SECONDS_LENGTH ((int)sizeof("2030-01-31T23:59:59") - 1)

struct widths {
	int host;
	int name;
};

static uint64_t number_in(const json_t *object, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(object, name));
}

static void print_amount(const json_t *object)
{
	uint64_t packets = number_in(object, "packets");

	printf("%" PRIu64 " packet%s, %s", packets, packets == 1 ? "" : "s",
	       tr_size_text(number_in(object, "bytes")).text);
}

static void print_row(const json_t *session, struct widths widths)
{
	const json_t *gaps = json_object_get(session, "gaps");
	const char *kind = *tr_json_text(session, "snapshot") ? "snapshot" : "normal";

	printf("%-*s  %-*s  %-9s  %-8s  %.*sZ  %10s  ", widths.host, tr_json_text(session, "host"),
	       widths.name, tr_json_text(session, "name"), tr_json_text(session, "state"),
	       number_in(session, "live_period_us") ? "live" : kind, SECONDS_LENGTH,
	       tr_json_text(session, "received_at"),
	       tr_size_text(number_in(session, "bytes")).text);
	if (number_in(gaps, "count") == 0) {
		puts("none");
		return;
	}
	printf("%" PRIu64 " (", number_in(gaps, "count"));
	print_amount(gaps);
	puts(")");
}

static void print_table(const json_t *sessions)
{
	struct widths widths = { (int)strlen("HOST"), (int)strlen("SESSION") };
	const json_t *session = NULL;
	size_t i = 0;

	json_array_foreach(sessions, i, session) {
		widths.host = TR_MAX(widths.host, (int)strlen(tr_json_text(session, "host")));
		widths.name = TR_MAX(widths.name, (int)strlen(tr_json_text(session, "name")));
	}
	printf("%-*s  %-*s  STATE      MODE      RECEIVED                    SIZE  GAPS\n",
	       widths.host, "HOST", widths.name, "SESSION");
	json_array_foreach(sessions, i, session)
		print_row(session, widths);
}

static void print_gap(const json_t *gap, int indent)
{
	printf("%*sgap of ", indent, "");
	print_amount(gap);
	printf(": %s\n", tr_json_text(gap, "reason"));
}

/* Prints the stream's gaps, and takes them off the list. */
static void print_stream(const json_t *stream, json_t *gaps)
{
	printf("      %s: ", tr_json_text(stream, "name"));
	print_amount(stream);
	puts(json_is_true(json_object_get(stream, "closed")) ? "" : ", open");
	for (size_t i = 0; i < json_array_size(gaps);) {
		const json_t *gap = json_array_get(gaps, i);
		if (strcmp(tr_json_text(gap, "stream"), tr_json_text(stream, "id")) != 0) {
			i++;
			continue;
		}
		print_gap(gap, 8);
		json_array_remove(gaps, i);
	}
}

static void print_set(const json_t *set, json_t *gaps)
{
	const json_t *channels = json_object_get(set, "channels");

	printf("  %s (%s), with %s of metadata\n", tr_json_text(set, "directory"),
	       tr_json_text(set, "kind"), tr_size_text(number_in(set, "metadata_bytes")).text);
	for (size_t i = 0; i < json_array_size(channels); i++) {
		const json_t *channel = json_array_get(channels, i);
		const json_t *streams = json_object_get(channel, "streams");
		printf("    channel %s\n", tr_json_text(channel, "name"));
		for (size_t j = 0; j < json_array_size(streams); j++)
			print_stream(json_array_get(streams, j), gaps);
	}
}

static void print_tree(const json_t *session)
{
	const json_t *sets = json_object_get(session, "buffer_sets");
	json_t *gaps = json_copy(json_object_get(json_object_get(session, "gaps"), "list"));
	const char *predecessor = tr_json_text(session, "predecessor");

	printf("\n%s: %s, ", tr_json_text(session, "directory"), tr_json_text(session, "format"));
	print_amount(session);
	printf("\n  id %s%s%s\n", tr_json_text(session, "id"), *predecessor ? ", continues " : "",
	       predecessor);
	for (size_t i = 0; i < json_array_size(sets); i++)
		print_set(json_array_get(sets, i), gaps);
	for (size_t i = 0; i < json_array_size(gaps); i++)
		print_gap(json_array_get(gaps, i), 2);
	json_decref(gaps);
}

static void print_text(const json_t *sessions, const char *pattern, bool streams)
{
	if (json_array_size(sessions) > 0)
		print_table(sessions);
	else if (*pattern)
		printf("No session matches '%s'. `tracerelay ls` lists them all.\n",
		       tr_show(pattern).text);
	else
		puts("No sessions yet.");
	for (size_t i = 0; streams && i < json_array_size(sessions); i++)
		print_tree(json_array_get(sessions, i));
}

static bool lacks_streams(const json_t *sessions)
{
	for (size_t i = 0; i < json_array_size(sessions); i++)
		if (json_is_null(json_object_get(json_array_get(sessions, i), "buffer_sets")))
			return true;
	return false;
}

int tr_ls_command(int argc, char **argv)
{
	const char *state = tr_state_default();
	const char *pattern = "";
	bool streams = false;
	bool json = false;
	const struct tr_option options[] = {
		{ "streams", 0, NULL, "also list buffer sets, channels, streams and each gap",
		  .flag = &streams },
		TR_JSON_OPTION(&json),
		TR_STATE_OPTION(&state),
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelay ls",
		.operands = "[[HOST/]SESSION]",
		.operand_count = 1,
		.optional_operands = 1,
		.description = "Lists the relay's sessions, with their state, size and gaps.\n"
			       "HOST and SESSION may have wildcards, as in 'web*/*'.",
		.options = options,
		.section = "ls",
	};
	struct tr_error err;
	int status = 0;

	if (!tr_options_parse(&usage, argc, argv, &pattern, &status))
		return status;
	json_t *sessions = tr_listing_fetch(state, pattern, streams, &err);
	if (!sessions)
		return tr_command_fail(&err);
	if (json)
		tr_print_json(json_pack("{sO}", "sessions", sessions));
	else
		print_text(sessions, pattern, streams);
	status = lacks_streams(sessions) ? EXIT_FAILURE : EXIT_SUCCESS;
	json_decref(sessions);
	return status;
}
