#include "recorder/pipeline/series.h"

#include <inttypes.h>
#include <string.h>

#include "common/resolved_path.h"

struct error *series_init(struct series *series, const char *path)
{
	*series = (struct series){ .path = path, .folder = -1 };
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	struct error *error = resolved_path_init(&resolved, path, FOLLOW_TRUSTED_LINKS);
	if (error)
		return explain_output_path(error);
	if (strcmp(path, "-") == 0 || resolved_path_is_stream(&resolved))
		return error_create("with --keep, --rotate or --on-file, -o must name a regular "
				    "file, which %s is not",
				    path);
	series->folder = take_descriptor(&resolved.folder);
	memcpy(series->name, resolved.name, sizeof(series->name));
	return NULL;
}

void series_deinit(struct series *series)
{
	close_if_open(&series->folder);
}

static struct path_text with_number(const char *name, uint64_t number)
{
	return number ? path_printf("%.*s.%04" PRIu64 TRACE_EXTENSION, trace_stem_length(name),
				    name, number)
		      : path_printf("%s", name);
}

struct path_text series_name(const struct series *series, uint64_t number)
{
	return with_number(series->name, number);
}

struct path_text series_path(const struct series *series, uint64_t number)
{
	return with_number(series->path, number);
}

struct path_text series_pattern(const struct series *series)
{
	struct path_text stem = path_printf("%.*s.", trace_stem_length(series->path), series->path);
	return path_printf("%s*" TRACE_EXTENSION, path_argument(stem.text).text);
}

struct path_text series_temporary_prefix(const struct series *series)
{
	return path_printf(".%s", series->name);
}

struct error *series_create_file(const struct series *series, uint64_t number,
				 struct output_file *file)
{
	return output_file_init_in(file, series->folder, series_name(series, number).text,
				   series_temporary_prefix(series).text);
}

struct error *series_list(const struct series *series, const char *suffix, numbered_files *files)
{
	struct path_text start =
		path_printf("%.*s.", trace_stem_length(series->name), series->name);
	TRY(numbered_files_list(series->folder, start.text,
				path_printf(TRACE_EXTENSION "%s", suffix).text, files));
	/* A name such as trace.7.reel or trace.20240131120000.reel is somebody else's. */
	size_t kept = 0;
	VECTOR_FOR_EACH(file, files) {
		if (file->number && file->number <= UINT32_MAX &&
		    strlen(file->path) ==
			    strlen(series_name(series, file->number).text) + strlen(suffix))
			files->items[kept++] = *file;
		else
			free(file->path);
	}
	files->count = kept;
	return NULL;
}

struct error *series_last_number(const struct series *series, uint64_t *number)
{
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(series_list(series, "", &files));
	*number = files.count ? files.items[files.count - 1].number : 0;
	return NULL;
}

static struct error *for_each_file(const struct series *series,
				   struct error *(*action)(int folder, const char *name))
{
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(series_list(series, "", &files));
	VECTOR_FOR_EACH(file, &files)
		TRY(action(series->folder, file->path));
	return NULL;
}

struct error *series_check_retirement(const struct series *series)
{
	TRY(check_replaceable(series->folder, series_name(series, 1).text));
	return for_each_file(series, check_replaceable);
}

struct error *series_retire(const struct series *series)
{
	return for_each_file(series, keep_as_old);
}
