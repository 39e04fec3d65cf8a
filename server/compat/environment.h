/* What lttng-relayd takes from its surroundings, for those who run us in its place. */
#pragma once

#include "server/settings.h"

/* $LTTNG_HOME, or else the user's home. */
const char *tr_lttng_home(void);

/* The configuration files that count even if none is named, and then NULL. */
const char *const *tr_lttng_config_files(void);

/* "relayd" within LTTng's run directory. The caller frees it. */
char *tr_lttng_run_folder(void) TR_MUST_CHECK;

/* Reads the LTTNG_* variables. Options are parsed afterwards, and so win. */
bool tr_lttng_read_variables(struct tr_settings *settings, struct tr_error *err) TR_MUST_CHECK;

/* Sets a listening socket's keep-alive and timeout, which its connections inherit. */
void tr_lttng_tune_listener(int fd, const struct tr_tcp_settings *tcp);
