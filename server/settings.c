#include "server/settings.h"

#include "common/base/log.h"
#include "common/base/options.h"
#include "common/base/text.h"
#include "common/io/live_port.h"
#include "common/io/lttng_port.h"
#include "common/io/state.h"
#include "proto/link.h"

#include <limits.h>

#define MAX_THREADS 256

struct port_texts {
	const char *link;
	const char *control;
	const char *data;
	const char *live;
};

static const char *default_output(void)
{
	static char folder[PATH_MAX];
	const char *home = getenv("LTTNG_HOME");

	if (!home || !*home)
		home = getenv("HOME");
	tr_text_print(folder, sizeof(folder), "%s/lttng-traces", home && *home ? home : ".");
	return folder;
}

static bool resolve(struct tr_settings *settings, const struct port_texts *ports, struct tr_error *err)
{
	if (!tr_port_parse(ports->link, TR_LINK_PORT, "--listen", &settings->link, err) ||
	    !tr_port_parse(ports->control, TR_LTTNG_CONTROL_PORT, "-C", &settings->control, err) ||
	    !tr_port_parse(ports->data, TR_LTTNG_DATA_PORT, "-D", &settings->data, err) ||
	    !tr_port_parse(ports->live, TR_LIVE_PORT, "-L", &settings->live, err))
		return false;
	if (settings->control.enabled != settings->data.enabled)
		return tr_fail(err, TR_FAULT_USAGE, "plain LTTng producers need both -C and -D");
	if (settings->threads < 1 || settings->threads > MAX_THREADS)
		return tr_fail(err, TR_FAULT_USAGE, "--threads takes a number from 1 to %d", MAX_THREADS);
	return true;
}

bool tr_settings_parse(struct tr_settings *settings, int argc, char **argv, int *status)
{
	struct port_texts ports = { "*", "off", "off", "127.0.0.1" };
	const struct tr_option options[] = {
		TR_STATE_OPTION(&settings->state),
		{ "output", 'o', "DIR", "where traces go (default: $LTTNG_HOME/lttng-traces,\nor the same in $HOME)",
		  .text = &settings->output },
		{ "listen", 0, "HOST:PORT", "the TLS port, or 'off' (default: all addresses, 5340)",
		  .text = &ports.link },
		{ "control-port", 'C', "URL",
		  "with -D, take LTTng producers without TLS or identity,\nas in tcp://0.0.0.0:5342 (default: off)",
		  .text = &ports.control },
		{ "data-port", 'D', "URL", "their data port, as in tcp://0.0.0.0:5343", .text = &ports.data },
		{ "live-port", 'L', "URL", "stock live viewers, or 'off'\n(default: tcp://127.0.0.1:5344)",
		  .text = &ports.live },
		{ "live-hold", 0, NULL, "hold a viewer's poll until there is news: less delay\non a terminal, more into a pipe",
		  .flag = &settings->live_hold },
		{ "group-output-by-session", 's', NULL, "store as SESSION/HOST-DATE, not HOST/SESSION-DATE",
		  .flag = &settings->group_by_session },
		{ "disallow-clear", 'x', NULL, "refuse 'lttng clear'", .flag = &settings->disallow_clear },
		{ "cert", 0, "FILE",
		  "the relay's certificate from an outside authority\n"
		  "(default: the relay is its own authority)",
		  .text = &settings->outside.certificate },
		{ "key", 0, "FILE", "its key", .text = &settings->outside.key },
		{ "ca", 0, "FILE", "the authority of the peers' certificates",
		  .text = &settings->outside.authority },
		{ "roles", 0, "FILE",
		  "a line of NAME = ROLE for each of those peers;\n"
		  "SIGHUP reloads these four files",
		  .text = &settings->outside.roles },
		{ "threads", 0, "N", "event loops (default: one per core)", .number = &settings->threads },
		{ "verbose", 'v', NULL, "log more", .flag = &settings->verbose },
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelayd",
		.description = "The trace relay. It takes traces from agents over TLS, stores them as CTF, and\n"
			       "serves them to live viewers. It runs until SIGTERM or SIGINT.",
		.options = options,
		.section = "relayd",
		.strict = true,
	};
	struct tr_error err;

	*settings = (struct tr_settings){ .state = tr_state_default(),
					  .output = default_output(),
					  .threads = TR_MIN(tr_core_count(), MAX_THREADS) };
	if (!tr_options_parse(&usage, argc, argv, NULL, status))
		return false;
	if (resolve(settings, &ports, &err))
		return true;
	tr_log_error("%s", err.text);
	*status = TR_EXIT_USAGE;
	return false;
}
