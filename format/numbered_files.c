#include "format/numbered_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/listing.h"
#include "common/starts_with.h"
#include "common/string_printf.h"

#define DIGITS "0123456789"

int trace_stem_length(const char *path)
{
	const char *dot = strrchr(path, '.');
	return dot && strcmp(dot, TRACE_EXTENSION) == 0 ? (int)(dot - path) : (int)strlen(path);
}

bool is_named_as_parts(const char *path)
{
	const char *rest = strrchr(path, '.');
	if (!rest || !starts_with(rest, PARTS_SUFFIX))
		return false;
	rest += strlen(PARTS_SUFFIX);
	if (*rest == '-' && strspn(rest + 1, DIGITS))
		rest += 1 + strspn(rest + 1, DIGITS);
	return !rest[strspn(rest, "/")];
}

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(((const struct numbered_file *)left)->number,
		       ((const struct numbered_file *)right)->number);
}

static struct error *add_file(numbered_files *files, uint64_t number, const char *start,
			      const char *rest)
{
	TRY(VECTOR_PUSH(files, (struct numbered_file){ .number = number }));
	TRY_MEMORY(files->items[files->count - 1].path = string_printf("%s%s", start, rest));
	return NULL;
}

struct error *numbered_files_list(int folder, const char *start, const char *ending,
				  numbered_files *files)
{
	const char *name_start = basename(start);
	char *place AUTO_FREE = string_printf("%.*s.", (int)(name_start - start), start);
	TRY_MEMORY(place);
	DIR *listing AUTO(closedir) = open_listing(folder, place);
	if (!listing)
		return errno == ENOENT ? NULL : error_from_errno(errno, "cannot list %s*", start);

	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!starts_with(entry->d_name, name_start))
			continue;
		const char *rest = entry->d_name + strlen(name_start);
		size_t digits = strspn(rest, DIGITS);
		if (digits && strcmp(rest + digits, ending) == 0)
			TRY(add_file(files, strtoull(rest, NULL, 10), start, rest));
	}
	VECTOR_SORT(files, compare_numbers);
	return NULL;
}

struct error *numbered_files_list_part_folders(int folder, const char *path,
					       numbered_files *folders)
{
	char *start AUTO_FREE = string_printf("%s" PARTS_SUFFIX "-", path);
	TRY_MEMORY(start);
	TRY(numbered_files_list(folder, start, "", folders));
	start[strlen(start) - 1] = 0;
	if (faccessat(folder, start, F_OK, 0) == 0)
		TRY(add_file(folders, 1, start, ""));
	VECTOR_SORT(folders, compare_numbers);
	return NULL;
}

struct error *numbered_files_list_parts(const char *path, numbered_files *parts)
{
	char *start AUTO_FREE = string_printf("%s/", path);
	TRY_MEMORY(start);
	return numbered_files_list(AT_FDCWD, start, TRACE_EXTENSION, parts);
}

void numbered_files_deinit(numbered_files *files)
{
	VECTOR_FOR_EACH(file, files)
		free(file->path);
	vector_deinit(files);
}

/* A folder takes only read locks. Unlike flock, these can be looked for without taking one. */
void folder_claim(int folder, uint32_t key)
{
	fcntl(folder, F_OFD_SETLK, &(struct flock){ F_RDLCK, .l_start = key, .l_len = 1 });
}

bool folder_is_claimed(int folder, uint32_t key)
{
	struct flock lock = { F_WRLCK, .l_start = key, .l_len = 1 };
	return fcntl(folder, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
