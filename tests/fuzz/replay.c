/* Runs saved inputs without libFuzzer: `replay TARGET FILE...`, or with no operands the corpus. */
#include "common/io/fs.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

static void replay_file(const struct fuzz_target *target, const char *path)
{
	struct tr_buffer input = { 0 };

	puts(path);
	fflush(stdout);
	require(tr_fs_load(AT_FDCWD, path, 16 * TR_MIB, &input, &fuzz_error));
	fuzz_run(target, tr_buffer_bytes(&input));
	tr_buffer_free(&input);
}

static void replay_corpus(const struct fuzz_target *target)
{
	const char *top = getenv("srcdir"); /* from `make check` */
	char *folder = tr_format("%s/tests/fuzz/corpus/%s", top ? top : ".", target->name);
	struct tr_fs_listing listing;

	require(tr_fs_list(AT_FDCWD, folder, &listing, &fuzz_error) && listing.count > 0);
	for (size_t i = 0; i < listing.count; i++) {
		char *path = tr_format("%s/%s", folder, listing.entries[i].name);
		replay_file(target, path);
		free(path);
	}
	tr_fs_listing_free(&listing);
	free(folder);
}

int main(int argc, char **argv)
{
	if (argc == 2) {
		fputs("usage: replay [TARGET FILE...]\n", stderr);
		return 2;
	}
	for (int i = 2; i < argc; i++)
		replay_file(fuzz_find_target(argv[1]), argv[i]);
	for (const struct fuzz_target *target = fuzz_targets; argc == 1 && target->name; target++)
		replay_corpus(fuzz_find_target(target->name));
	return 0;
}
