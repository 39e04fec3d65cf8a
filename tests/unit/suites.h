/* Each file of tests ends with TR_SUITE(), which adds it to the one test program. */
#pragma once

#include "common/base/error.h"

#include <check.h>

void tr_register_suite(const char *name, const TTest *const *tests);

/* Takes the suite's name, then its tests. */
#define TR_SUITE(name, ...)                                                      \
	__attribute__((constructor)) static void register_suite(void)            \
	{                                                                        \
		tr_register_suite(name, (const TTest *[]){ __VA_ARGS__, NULL }); \
	}

/* A folder that is new for each test, and is removed after it. */
const char *tr_test_folder(void);

#define assert_ok(call, err) ck_assert_msg(call, "%s", (err).text)

/* The call must fail with this fault, and with an error that holds these words. */
#define assert_fails(call, err, expected_fault, words)                              \
	do {                                                                        \
		ck_assert(!(call));                                                 \
		tr_assert_error(&(err), expected_fault, words, __FILE__, __LINE__); \
	} while (0)

void tr_assert_error(const struct tr_error *err, enum tr_fault fault, const char *words,
		     const char *file, int line);
