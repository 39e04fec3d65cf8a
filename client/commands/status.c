#include "client/commands/call.h"
#include "client/commands/commands.h"
#include "client/commands/output.h"
#include "common/base/units.h"
#include "common/io/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A tracer's folder is there to run an agent, which a healthy relay does not make up for. */
static Tracerelay__Message *ask_elsewhere(const char *state, struct tr_call call,
					  const struct tr_error *of_agent, struct tr_error *err)
{
	Tracerelay__Message *reply = tr_call_relay(state, call, err);

	if (!reply || reply->status_reply->role != TRACERELAY__ROLE__TRACER)
		return reply;
	tr_message_free(reply);
	*err = *of_agent;
	tr_error_advise(err, "its relay is serving, as `status --remote` shows");
	return NULL;
}

static Tracerelay__Message *ask(const char *state, bool remote, struct tr_error *err)
{
	Tracerelay__Status status = TRACERELAY__STATUS__INIT;
	Tracerelay__Message request = TR_MESSAGE(STATUS, status, &status);
	struct tr_call call = { .request = &request,
				.expected = TRACERELAY__MESSAGE__BODY_STATUS_REPLY };
	struct tr_error of_agent;

	if (remote)
		return tr_call_relay(state, call, err);
	Tracerelay__Message *reply = tr_call_local_relay(state, call, err);
	if (!reply)
		reply = tr_call_agent(state, call, &of_agent);
	/* A socket that nobody answers on was left by a daemon that died. */
	if (reply || err->code != ENOENT)
		return reply;
	if (of_agent.code == ENOENT)
		return ask_elsewhere(state, call, &of_agent, err);
	*err = of_agent;
	return NULL;
}

static bool is_agent(const Tracerelay__StatusReply *status)
{
	return strcmp(status->program, "agent") == 0;
}

static void print_json(const Tracerelay__StatusReply *status)
{
	json_t *json = json_object();

	json_object_set_new(json, "program", tr_text_to_json(status->program));
	json_object_set_new(json, "software", tr_text_to_json(status->software));
	json_object_set_new(json, "sessions", json_integer((json_int_t)status->sessions));
	if (is_agent(status)) {
		json_object_set_new(json, "identity", tr_text_to_json(status->identity));
		json_object_set_new(json, "relay", tr_text_to_json(status->relay));
		json_object_set_new(json, "link_up", json_boolean(status->link_up));
		json_object_set_new(json, "link_error", tr_text_to_json(status->link_error));
		json_object_set_new(json, "spool_bytes",
				    json_integer((json_int_t)status->spool_bytes));
	} else {
		json_object_set_new(json, "connections",
				    json_integer((json_int_t)status->connections));
	}
	tr_print_json(json);
}

static void print_text(const Tracerelay__StatusReply *status)
{
	printf("The %s is serving (%s).\n", tr_show(status->program).text,
	       tr_show(status->software).text);
	printf("  sessions:     %" PRIu64 "\n", status->sessions);
	if (!is_agent(status)) {
		printf("  connections:  %" PRIu64 "\n", status->connections);
		return;
	}
	printf("  spool:        %s\n", tr_size_text(status->spool_bytes).text);
	printf("  identity:     %s\n", tr_show(status->identity).text);
	printf("  relay:        %s\n", tr_show(status->relay).text);
	printf("  link:         %s%s%s\n", status->link_up ? "up" : "down",
	       *status->link_error ? ": " : "", tr_show(status->link_error).text);
}

int tr_status_command(int argc, char **argv)
{
	const char *state = tr_state_default();
	bool remote = false;
	bool json = false;
	const struct tr_option options[] = {
		{ "remote", 0, NULL, "ask the relay that the folder has joined, not its agent",
		  .flag = &remote },
		TR_JSON_OPTION(&json),
		TR_STATE_OPTION(&state),
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelay status",
		.description =
			"Exits 0 if the relay that runs in the state folder is serving, or else "
			"its\n"
			"agent. A viewer's or admin's folder has neither, and asks the relay it "
			"has joined.",
		.options = options,
		.section = "status",
	};
	struct tr_error err;
	int status = 0;

	if (!tr_options_parse(&usage, argc, argv, NULL, &status))
		return status;
	Tracerelay__Message *reply = ask(state, remote, &err);
	if (!reply)
		return tr_command_fail(&err);
	if (json)
		print_json(reply->status_reply);
	else
		print_text(reply->status_reply);
	tr_message_free(reply);
	return EXIT_SUCCESS;
}
