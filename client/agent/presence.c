#include "client/agent/presence.h"

#include "client/agent/outbox.h"
#include "client/agent/uplink.h"
#include "common/base/log.h"

#include <string.h>

struct tr_presence {
	struct tr_agent *agent;
	struct tr_uplink *uplink;
	struct tr_error failure;
	struct tr_task stop;
};

static struct tr_address_text relay_of(const struct tr_presence *presence)
{
	return tr_address_text(tr_identity_relay(presence->agent->identity));
}

static void on_connected(void *context)
{
	tr_uplink_send_hello(((struct tr_presence *)context)->uplink, NULL);
}

static bool on_message(void *context, const Tracerelay__Message *message, struct tr_error *err)
{
	struct tr_presence *presence = context;

	if (message->body_case != TRACERELAY__MESSAGE__BODY_WELCOME) {
		tr_error_from_message(err, message);
		return false;
	}
	tr_log_info("connected to the relay %s as %s", relay_of(presence).text,
		    message->welcome->identity);
	presence->failure = (struct tr_error){ 0 };
	tr_outboxes_hurry(presence->agent);
	return true;
}

static void on_down(void *context, const struct tr_error *why)
{
	struct tr_presence *presence = context;

	if (strcmp(why->text, presence->failure.text) != 0)
		tr_log_warning("no link to the relay %s: %s; sessions are spooled until it is back",
			       relay_of(presence).text, why->text);
	presence->failure = *why;
}

static void stop(void *context)
{
	struct tr_presence *presence = context;

	presence->agent->presence = NULL;
	tr_uplink_free(presence->uplink);
	free(presence);
}

void tr_presence_start(struct tr_agent *agent)
{
	static const struct tr_uplink_ops ops = { on_connected, on_message, NULL, on_down };
	struct tr_presence *presence = tr_new(struct tr_presence);

	presence->agent = agent;
	presence->uplink = tr_uplink_new(agent, &ops, presence);
	presence->stop = (struct tr_task){ .run = stop, .context = presence };
	tr_loop_on_stop(agent->loop, &presence->stop);
	agent->presence = presence;
}

bool tr_presence_is_up(const struct tr_presence *presence)
{
	return presence && tr_uplink_channel(presence->uplink);
}

const char *tr_presence_error(const struct tr_presence *presence)
{
	return presence ? presence->failure.text : "the agent is stopping";
}
