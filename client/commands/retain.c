/* `tracerelay rm`, `pin` and `unpin`: which sessions the relay keeps. */
#include "client/commands/call.h"
#include "client/commands/commands.h"
#include "client/commands/listing_json.h"
#include "client/commands/output.h"
#include "common/base/log.h"
#include "common/base/units.h"
#include "common/io/state.h"

#include <stdio.h>

enum action {
	REMOVE,
	PIN,
	UNPIN
};

struct order {
	enum action action;
	const char *state;
	const char *pattern;
	bool all;
	bool force;
	bool json;
};

static bool ask_relay(const struct order *order, Tracerelay__SessionKey *key, struct tr_error *err)
{
	Tracerelay__RemoveSession remove = TRACERELAY__REMOVE_SESSION__INIT;
	Tracerelay__PinSession pin = TRACERELAY__PIN_SESSION__INIT;
	Tracerelay__Message request = TR_MESSAGE(PIN_SESSION, pin_session, &pin);

	remove.session = pin.session = key;
	remove.force = order->force;
	pin.pinned = order->action == PIN;
	if (order->action == REMOVE)
		request = (Tracerelay__Message)TR_MESSAGE(REMOVE_SESSION, remove_session, &remove);
	Tracerelay__Message *reply = tr_call_relay(
		order->state,
		(struct tr_call){ .request = &request, .expected = TRACERELAY__MESSAGE__BODY_DONE },
		err);
	bool done = reply != NULL;
	tr_message_free(reply);
	return done;
}

static int carry_out(const struct order *order, const struct tr_selection *selection)
{
	static const char *const verbs[] = { "Deleted", "Pinned", "Unpinned" };
	json_t *done = json_array();
	json_t *failures = json_array();
	struct tr_error err;

	for (size_t i = 0; i < selection->count; i++) {
		Tracerelay__ListedSession *session = selection->sessions[i];
		if (!ask_relay(order, session->key, &err)) {
			tr_log_error("%s: %s", session->directory, err.text);
			json_array_append_new(failures,
					      json_pack("{soso}", "session",
							tr_session_to_json(session), "error",
							tr_text_to_json(err.text)));
			continue;
		}
		session->pinned = order->action == PIN;
		json_array_append_new(done, tr_session_to_json(session));
		if (!order->json)
			printf("%s %s (%s).\n", verbs[order->action],
			       tr_show(session->directory).text, tr_size_text(session->bytes).text);
	}
	int status = json_array_size(failures) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	json_t *outcome = json_pack("{soso}", "sessions", done, "failures", failures);
	if (order->json)
		tr_print_json(outcome);
	else
		json_decref(outcome);
	return status;
}

static int run(const struct order *order)
{
	struct tr_selection selection = { 0 };
	struct tr_error err;
	int status = TR_EXIT_USAGE;

	if (!tr_select_all(order->state, order->pattern, &selection, &err)) {
		status = tr_command_fail(&err);
	} else if (selection.count == 0) {
		tr_select_explain(order->state, order->pattern, &err);
		status = tr_command_fail(&err);
	} else if (order->action == REMOVE && selection.count > 1 && !order->all) {
		tr_log_error(
			"%zu sessions match, as `tracerelay ls` shows; name one, as in %s, or add "
			"--all",
			selection.count, selection.sessions[0]->directory);
	} else {
		if (order->action == PIN && !order->all)
			tr_selection_keep_newest(&selection);
		status = carry_out(order, &selection);
	}
	tr_selection_free(&selection);
	return status;
}

static int parse_and_run(struct order *order, struct tr_usage usage, int argc, char **argv)
{
	int status = 0;

	usage.operands = "[HOST/]SESSION";
	usage.operand_count = 1;
	return tr_options_parse(&usage, argc, argv, &order->pattern, &status) ? run(order) : status;
}

int tr_rm_command(int argc, char **argv)
{
	struct order order = { REMOVE, .state = tr_state_default() };
	const struct tr_option options[] = {
		{ "all", 0, NULL, "delete every session that matches, if there are several",
		  .flag = &order.all },
		{ "force", 0, NULL, "also if it has not ended; what it still sends is dropped",
		  .flag = &order.force },
		TR_JSON_OPTION(&order.json),
		TR_STATE_OPTION(&order.state),
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelay rm",
		.description =
			"Deletes a session from the relay's disk. Files that the relay did not\n"
			"write stay. It needs the admin role.",
		.options = options,
		.section = "rm",
	};

	return parse_and_run(&order, usage, argc, argv);
}

int tr_pin_command(int argc, char **argv)
{
	struct order order = { PIN, .state = tr_state_default() };
	const struct tr_option options[] = {
		{ "all", 0, NULL, "every run of the name, not just the newest",
		  .flag = &order.all },
		TR_JSON_OPTION(&order.json),
		TR_STATE_OPTION(&order.state),
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelay pin",
		.description = "Keeps the relay from deleting any part of a session, whatever its\n"
			       "limits. It needs the admin role.",
		.options = options,
		.section = "pin",
	};

	return parse_and_run(&order, usage, argc, argv);
}

int tr_unpin_command(int argc, char **argv)
{
	struct order order = { UNPIN, .state = tr_state_default() };
	const struct tr_option options[] = { TR_JSON_OPTION(&order.json),
					     TR_STATE_OPTION(&order.state),
					     { 0 } };
	const struct tr_usage usage = {
		.command = "tracerelay unpin",
		.description =
			"Lets the relay's limits apply again to every session that matches.\n"
			"It needs the admin role.",
		.options = options,
		.section = "unpin",
	};

	return parse_and_run(&order, usage, argc, argv);
}
