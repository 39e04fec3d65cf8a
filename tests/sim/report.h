/* What a run prints. It also stands in for common/base/log.h. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

extern bool sim_verbose;

/* From now on a failure or a crash names this seed. */
void sim_report_seed(uint64_t seed);

void sim_print(const char *format, ...) TR_PRINTF(1, 2);

/* Says what went wrong and how to replay it, and exits. */
_Noreturn void sim_fail(const char *format, ...) TR_PRINTF(1, 2);

/* As macros, these two evaluate their text only when it is needed. */
#define sim_trace(...) (sim_verbose ? sim_print(__VA_ARGS__) : (void)0)
#define sim_require(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
