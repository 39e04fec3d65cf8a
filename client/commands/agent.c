/* `tracerelay agent`: its options, and its start and end. */
#include "client/agent/control.h"
#include "client/agent/outbox.h"
#include "client/agent/presence.h"
#include "client/commands/commands.h"
#include "common/base/log.h"
#include "common/io/fs.h"
#include "common/io/listener.h"
#include "common/io/live_port.h"
#include "common/io/lttng_port.h"
#include "common/io/state.h"

#include <signal.h>
#include <strings.h>
#include <time.h>

#define MIN_SPOOL_SIZE (64 * TR_KIB)
#define WORKERS ((size_t)4)

struct service {
	struct tr_agent agent;
	struct tr_port control;
	struct tr_port data;
	struct tr_port live;
	bool live_was_chosen;
	uint64_t buffer_memory;
	struct tr_budget memory;
	uint64_t descriptors; /* that the process may have open */
	int lock_fd;
	int socket_fd;
};

struct option_texts {
	const char *control;
	const char *data;
	const char *live;
	const char *compress;
};

static bool resolve(struct service *service, const struct option_texts *texts, struct tr_error *err)
{
	struct tr_agent_settings *settings = &service->agent.settings;

	service->live_was_chosen = texts->live != NULL;
	if (!tr_port_parse(texts->control, TR_LTTNG_CONTROL_PORT, "-C", &service->control, err) ||
	    !tr_port_parse(texts->data, TR_LTTNG_DATA_PORT, "-D", &service->data, err) ||
	    !tr_port_parse(texts->live ? texts->live : "127.0.0.1", TR_LIVE_PORT, "-L",
			   &service->live, err))
		return false;
	if (service->control.enabled != service->data.enabled)
		return tr_fail(err, TR_FAULT_USAGE, "LTTng needs both -C and -D");
	if (settings->spool_size < MIN_SPOOL_SIZE)
		return tr_fail(err, TR_FAULT_USAGE, "--spool-size must be at least 64K");
	settings->codec = strcasecmp(texts->compress, "off") == 0 ? TR_CODEC_NONE : TR_CODEC_ZSTD;
	if (settings->codec == TR_CODEC_ZSTD && strcasecmp(texts->compress, "zstd") != 0)
		return tr_fail(err, TR_FAULT_USAGE, "--compress takes zstd or off, not '%s'",
			       texts->compress);
	service->memory.limit = (size_t)TR_MIN(service->buffer_memory, SIZE_MAX);
	service->memory.scope = "for the agent";
	return tr_budget_check_limit(service->buffer_memory, err);
}

static bool parse_options(struct service *service, int argc, char **argv, int *status)
{
	struct tr_agent_settings *settings = &service->agent.settings;
	struct option_texts texts = { "127.0.0.1", "127.0.0.1", NULL, "zstd" };
	bool verbose = false;
	const struct tr_option options[] = {
		TR_STATE_OPTION(&settings->state),
		{ "control-port", 'C', "URL", "for LTTng (default: tcp://127.0.0.1:5342)",
		  .text = &texts.control },
		{ "data-port", 'D', "URL", "for LTTng (default: tcp://127.0.0.1:5343)",
		  .text = &texts.data },
		{ "live-port", 'L', "URL",
		  "answers the probe of 'lttng create --live', or 'off'\n(default: "
		  "tcp://127.0.0.1:5344, if it is free and\nthe relay is on another machine)",
		  .text = &texts.live },
		{ "compress", 0, "zstd|off", "for the spool and the link (default: zstd)",
		  .text = &texts.compress },
		{ "spool-size", 0, "SIZE",
		  "the most to keep for the relay, past which packets\nare dropped and counted "
		  "(default: 1G)",
		  .size = &settings->spool_size },
		{ "stop-wait", 0, "TIME",
		  "how long 'lttng stop' waits for the relay, before\nthe spool is enough "
		  "(default: 5s)",
		  .duration_ms = &settings->stop_wait_ms },
		{ "max-buffer-memory", 0, "SIZE",
		  "for packets on their way to the spool (default: 4G)",
		  .size = &service->buffer_memory },
		{ "verbose", 'v', NULL, "log more", .flag = &verbose },
		{ 0 },
	};
	const struct tr_usage usage = {
		.command = "tracerelay agent",
		.description =
			"Takes LTTng's traces on this machine, and delivers them to the relay that "
			"it has\n"
			"joined. Point LTTng at it with: lttng create --set-url=net://localhost\n"
			"It runs until SIGTERM or SIGINT. SIGHUP reloads its identity.",
		.options = options,
		.section = "agent",
		.strict = true,
	};
	struct tr_error err;

	*settings = (struct tr_agent_settings){ tr_state_default(), .spool_size = TR_GIB,
						.stop_wait_ms = 5000 };
	if (!tr_options_parse(&usage, argc, argv, NULL, status))
		return false;
	if (!resolve(service, &texts, &err)) {
		tr_log_error("%s", err.text);
		*status = TR_EXIT_USAGE;
		return false;
	}
	tr_log_as_daemon(verbose);
	return true;
}

/* A relay on this machine needs the default port for its viewers, even if it starts later. */
static bool open_live_port(struct service *service, struct tr_error *err)
{
	if (!service->live_was_chosen &&
	    tr_address_is_loopback(tr_identity_relay(service->agent.identity)))
		return true;
	return tr_port_open(&service->live, err) || !service->live_was_chosen;
}

static bool acquire(struct service *service, struct tr_error *err)
{
	struct tr_agent *agent = &service->agent;
	const char *state = agent->settings.state;

	agent->identity = tr_identity_load(state, err);
	if (!agent->identity)
		return false;
	agent->state_fd = tr_state_open(state, err);
	if (agent->state_fd < 0)
		return false;
	service->lock_fd = tr_state_lock(agent->state_fd, state, "agent", err);
	if (service->lock_fd < 0 || !tr_port_open(&service->control, err) ||
	    !tr_port_open(&service->data, err) || !open_live_port(service, err))
		return false;
	service->socket_fd = tr_listen_unix(state, TR_AGENT_SOCKET, err);
	return service->socket_fd >= 0;
}

static void on_stop_signal(void *context)
{
	struct tr_agent *agent = context;

	if (!tr_loop_is_stopping(agent->loop))
		tr_log_info("stopping");
	tr_loop_stop(agent->loop);
}

/* LTTng never reconnects, so a new key or address must not need a restart. */
static void on_reload_signal(void *context)
{
	struct tr_agent *agent = context;
	struct tr_error err;
	struct tr_identity *identity = tr_identity_load(agent->settings.state, &err);

	if (!identity) {
		tr_log_error("%s; the old identity stays in use", err.text);
		return;
	}
	tr_identity_free(agent->identity);
	agent->identity = identity;
	tr_log_info("reloaded the identity %s", tr_identity_name(identity));
	tr_outboxes_hurry(agent);
}

static void serve(struct service *service)
{
	struct tr_agent *agent = &service->agent;
	struct tr_lttng_port_options options = { .sinks = tr_outbox_sinks(agent),
						 .memory = &service->memory,
						 .max_connections =
							 (size_t)(service->descriptors / 4),
						 .allow_clear = true };
	struct tr_lttng_port *lttng = NULL;

	if (service->control.enabled) {
		lttng = tr_lttng_port_new(&agent->loop, 1, service->control.fd, service->data.fd,
					  &options);
		tr_log_info("%s: listening for LTTng on %s and %s", PACKAGE_STRING,
			    tr_address_text(&service->control.address).text,
			    tr_address_text(&service->data.address).text);
	}
	if (service->live.fd >= 0)
		tr_live_serve_empty(agent->loop, service->live.fd);
	tr_control_serve(agent, service->socket_fd);
	tr_presence_start(agent);
	tr_loop_on_signal(agent->loop, SIGTERM, on_stop_signal, agent);
	tr_loop_on_signal(agent->loop, SIGINT, on_stop_signal, agent);
	tr_loop_on_signal(agent->loop, SIGHUP, on_reload_signal, agent);
	tr_loop_run(agent->loop);
	if (lttng)
		tr_lttng_port_free(lttng);
}

static bool run(struct service *service, struct tr_error *err)
{
	struct tr_agent *agent = &service->agent;
	struct tr_error ignored;

	CDS_INIT_LIST_HEAD(&agent->outboxes);
	agent->loop = tr_loop_new(0);
	agent->workers = tr_workers_new(WORKERS, (struct tr_thread_hooks){ 0 });
	bool restored = tr_outboxes_restore(agent, err);
	if (restored)
		serve(service);
	tr_workers_free(agent->workers);
	tr_loop_free(agent->loop);
	if (!tr_fs_remove(agent->state_fd, TR_AGENT_SOCKET, &ignored))
		tr_log_debug("%s", ignored.text);
	return restored;
}

int tr_agent_command(int argc, char **argv)
{
	struct service service = { .agent.state_fd = -1,
				   .buffer_memory = TR_DEFAULT_BUFFER_MEMORY,
				   .lock_fd = -1 };
	struct tr_error err;
	int status = EXIT_SUCCESS;

	if (!parse_options(&service, argc, argv, &status))
		return status;
	service.descriptors = tr_process_prepare();
	tzset();
	if (!acquire(&service, &err) || !run(&service, &err)) {
		tr_log_error("%s", err.text);
		status = EXIT_FAILURE;
	}
	tr_identity_free(service.agent.identity);
	tr_fs_close(service.lock_fd);
	tr_fs_close(service.agent.state_fd);
	return status;
}
