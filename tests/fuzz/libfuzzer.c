/* libFuzzer's way in. The target is named by --target=NAME, an option that libFuzzer passes over.
 */
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define OPTION "--target="

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *name = "";

	for (int i = 1; i < *argc; i++)
		if (tr_text_starts_with((*argv)[i], OPTION))
			name = (*argv)[i] + strlen(OPTION);
	target = fuzz_find_target(name);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_run(target, (struct tr_bytes){ data, size });
	return 0;
}
