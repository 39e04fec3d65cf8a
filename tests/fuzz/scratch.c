/*
 * The folder that an input may write in. The linker sends the product's changes to files through
 * here (see local.am), so one that would land elsewhere fails the run before it is made.
 */
#include "common/base/text.h"
#include "common/io/fs.h"
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define MAX_DAMAGED_SIZE TR_MIB

static char scratch[PATH_MAX];
static bool used;
static char confinement[PATH_MAX];

static void remove_scratch(void)
{
	fuzz_scratch_clear();
	rmdir(scratch);
}

const char *fuzz_scratch(void)
{
	if (!*scratch) {
		const char *parent = getenv("TMPDIR");
		if (!parent) /* Syncs cost nothing in memory. */
			parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
		tr_text_print(scratch, sizeof(scratch), "%s/tracerelay-fuzz.XXXXXX", parent);
		require(mkdtemp(scratch));
		atexit(remove_scratch);
	}
	used = true;
	return scratch;
}

typedef void visitor(void *context, const char *path, bool is_folder);

/* In the order of their names, and a folder after what it holds. */
static void walk(const char *folder, visitor *visit, void *context)
{
	struct tr_fs_listing listing;

	require(tr_fs_list(AT_FDCWD, folder, &listing, &fuzz_error));
	for (size_t i = 0; i < listing.count; i++) {
		char *path = tr_format("%s/%s", folder, listing.entries[i].name);
		if (listing.entries[i].is_folder)
			walk(path, visit, context);
		visit(context, path, listing.entries[i].is_folder);
		free(path);
	}
	tr_fs_listing_free(&listing);
}

static bool is_confined(const char *path)
{
	size_t length = strlen(confinement);

	return length == 0 ||
	       (tr_text_starts_with(path, confinement) && (!path[length] || path[length] == '/'));
}

static void remove_entry(void *context, const char *path, bool is_folder)
{
	const char *relative = path + strlen(scratch) + 1;

	(void)context;
	require(is_folder || is_confined(relative) ||
		tr_text_starts_with(relative, ".tracerelay-"));
	require((is_folder ? rmdir(path) : unlink(path)) == 0);
}

void fuzz_scratch_clear(void)
{
	if (used)
		walk(scratch, remove_entry, NULL);
	used = false;
	*confinement = '\0';
}

void fuzz_confine(const char *folder)
{
	require(tr_text_print(confinement, sizeof(confinement), "%s", folder));
}

static void write_file(const char *path, struct tr_bytes contents)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, TR_PRIVATE_FILE);

	require(fd >= 0 && tr_fs_write(fd, path, 0, contents, &fuzz_error));
	close(fd);
}

const char *fuzz_write_file(const char *name, struct tr_bytes contents)
{
	static char path[PATH_MAX];

	require(tr_text_print(path, sizeof(path), "%s/%s", fuzz_scratch(), name));
	write_file(path, contents);
	return path;
}

struct files {
	char **paths;
	size_t count;
};

static void note_file(void *context, const char *path, bool is_folder)
{
	struct files *files = context;

	if (!is_folder)
		TR_APPEND(files->paths, files->count, tr_strdup(path));
}

static void damage(struct tr_cursor *in, const char *path)
{
	struct tr_buffer contents = { 0 };

	if (fuzz_choice(in, 8) == 1) {
		unlink(path);
	} else if (tr_fs_load(AT_FDCWD, path, MAX_DAMAGED_SIZE, &contents, &fuzz_error)) {
		fuzz_spoil(in, &contents);
		write_file(path, tr_buffer_bytes(&contents));
	}
	tr_buffer_free(&contents);
}

void fuzz_damage_file(struct tr_cursor *in)
{
	struct files files = { 0 };

	walk(fuzz_scratch(), note_file, &files);
	if (files.count > 0)
		damage(in, files.paths[fuzz_choice(in, files.count)]);
	for (size_t i = 0; i < files.count; i++)
		free(files.paths[i]);
	free(files.paths);
}

static void guard(int at, const char *path)
{
	if (at == AT_FDCWD)
		require(*scratch && tr_text_starts_with(path, scratch));
	else
		require(path[0] != '/' && is_confined(path));
	for (const char *part = path; *part; part += strspn(part, "/")) {
		size_t length = strcspn(part, "/");
		require(length != 2 || !tr_text_starts_with(part, ".."));
		part += length;
	}
}

#define GUARDED(function, parameters, arguments, check) \
	__typeof__(function) __wrap_##function;         \
	__typeof__(function) __real_##function;         \
	bool __wrap_##function parameters               \
	{                                               \
		guard(at, path);                        \
		check;                                  \
		return __real_##function arguments;     \
	}

GUARDED(tr_fs_make_folder, (int at, const char *path, mode_t mode, struct tr_error *err),
	(at, path, mode, err), )
GUARDED(tr_fs_make_folders, (int at, const char *path, mode_t mode, struct tr_error *err),
	(at, path, mode, err), )
GUARDED(tr_fs_remove, (int at, const char *path, struct tr_error *err), (at, path, err), )
GUARDED(tr_fs_remove_folder, (int at, const char *path), (at, path), )
GUARDED(tr_fs_rename, (int at, const char *path, const char *to, struct tr_error *err),
	(at, path, to, err), guard(at, to))
GUARDED(tr_fs_save,
	(int at, const char *path, struct tr_bytes contents, mode_t mode, struct tr_error *err),
	(at, path, contents, mode, err), )

__typeof__(tr_fs_open) __wrap_tr_fs_open;
__typeof__(tr_fs_open) __real_tr_fs_open;

int __wrap_tr_fs_open(int at, const char *path, int flags, mode_t mode, struct tr_error *err)
{
	guard(at, path);
	return __real_tr_fs_open(at, path, flags, mode, err);
}
