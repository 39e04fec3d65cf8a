/* tracerelayd --check-config. */
#pragma once

#include "server/settings.h"

/* Logs what would stop the relay's start, and returns the exit status. It changes no file. */
int tr_check_settings(const struct tr_settings *settings);
