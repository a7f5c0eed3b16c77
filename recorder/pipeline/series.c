#include "recorder/pipeline/series.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/resolved_path.h"
#include "common/vector.h"

#define EXTENSION ".reel"

typedef VECTOR(uint64_t) number_vector;

struct error *series_init(struct series *series, const char *path)
{
	*series = (struct series){ .path = path, .folder = -1 };
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	struct error *error = resolved_path_init(&resolved, path, FOLLOW_TRUSTED_LINKS);
	if (error)
		return explain_output_path(error);
	if (strcmp(path, "-") == 0 || resolved_path_is_stream(&resolved))
		return error_create("--keep and --rotate write several files, so -o must name a "
				    "regular file, which %s is not",
				    path);
	series->folder = take_descriptor(&resolved.folder);
	memcpy(series->name, resolved.name, sizeof(series->name));
	return NULL;
}

void series_deinit(struct series *series)
{
	close_if_open(&series->folder);
}

static int stem_length(const char *name)
{
	const char *dot = strrchr(name, '.');
	return dot && strcmp(dot, EXTENSION) == 0 ? dot - name : (int)strlen(name);
}

static struct path_text with_number(const char *name, uint64_t number)
{
	int stem = stem_length(name);
	return number ? path_printf("%.*s.%04" PRIu64 EXTENSION, stem, name, number)
		      : path_printf("%.*s.*" EXTENSION, stem, name);
}

struct path_text series_path(const struct series *series, uint64_t number)
{
	return with_number(series->path, number);
}

struct error *series_create_file(const struct series *series, uint64_t number,
				 struct output_file *file)
{
	return output_file_init_in(file, series->folder, with_number(series->name, number).text);
}

static struct error *list_numbers(const struct series *series, number_vector *numbers)
{
	int descriptor AUTO_CLOSE = openat(series->folder, ".", O_RDONLY | O_CLOEXEC);
	DIR *folder AUTO(closedir) = descriptor < 0 ? NULL : fdopendir(descriptor);
	if (!folder)
		return error_from_errno(errno, "cannot list the folder of %s", series->path);
	take_descriptor(&descriptor);
	size_t stem = stem_length(series->name);
	for (struct dirent *entry; (entry = readdir(folder));) {
		const char *name = entry->d_name;
		uint64_t number = strlen(name) > stem ? strtoull(name + stem + 1, NULL, 10) : 0;
		if (number && number <= UINT32_MAX &&
		    strcmp(name, with_number(series->name, number).text) == 0)
			TRY(VECTOR_PUSH(numbers, number));
	}
	return NULL;
}

struct error *series_last_number(const struct series *series, uint64_t *number)
{
	number_vector numbers CLEANUP(vector_deinit) = { 0 };
	TRY(list_numbers(series, &numbers));
	*number = 0;
	VECTOR_FOR_EACH(found, &numbers)
		*number = MAX(*number, *found);
	return NULL;
}

static struct error *for_each_file(const struct series *series,
				   struct error *(*action)(int folder, const char *name))
{
	number_vector numbers CLEANUP(vector_deinit) = { 0 };
	TRY(list_numbers(series, &numbers));
	VECTOR_FOR_EACH(number, &numbers)
		TRY(action(series->folder, with_number(series->name, *number).text));
	return NULL;
}

struct error *series_check_retirement(const struct series *series)
{
	TRY(check_replaceable(series->folder, with_number(series->name, 1).text));
	return for_each_file(series, check_replaceable);
}

struct error *series_retire(const struct series *series)
{
	return for_each_file(series, keep_as_old);
}
