#include "common/base/memory.h"
#include "common/base/text.h"
#include "tests/unit/suites.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define TIMEOUT_SECONDS 120

static SRunner *runner;
static char run_folder[PATH_MAX];
static char test_folder[PATH_MAX];

void tr_register_suite(const char *name, const TTest *const *tests)
{
	Suite *suite = suite_create(name);
	TCase *test_case = tcase_create(name);

	tcase_set_timeout(test_case, TIMEOUT_SECONDS);
	for (; *tests; tests++)
		tcase_add_test(test_case, *tests);
	suite_add_tcase(suite, test_case);
	if (!runner)
		runner = srunner_create(NULL);
	srunner_add_suite(runner, suite);
}

/* Each test runs in a process of its own, so each starts without a folder. */
const char *tr_test_folder(void)
{
	if (!*test_folder) {
		tr_text_print(test_folder, sizeof(test_folder), "%s/XXXXXX", run_folder);
		ck_assert_ptr_nonnull(mkdtemp(test_folder));
	}
	return test_folder;
}

void tr_assert_error(const struct tr_error *err, enum tr_fault fault, const char *words,
		     const char *file, int line)
{
	ck_assert_msg(err->fault == fault && strstr(err->text, words),
		      "%s:%d: expected fault %d with '%s', got %d: %s", file, line, fault, words,
		      err->fault, err->text);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

int main(void)
{
	const char *temporary = getenv("TMPDIR");

	signal(SIGPIPE, SIG_IGN);
	tr_text_print(run_folder, sizeof(run_folder), "%s/tracerelay-unit-XXXXXX",
		      temporary ? temporary : "/tmp");
	if (!mkdtemp(run_folder)) {
		perror(run_folder);
		return EXIT_FAILURE;
	}
	srunner_run_all(runner, CK_ENV);
	bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
	srunner_free(runner);
	nftw(run_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
