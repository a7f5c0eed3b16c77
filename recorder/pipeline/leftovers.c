#include "recorder/pipeline/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>

#include "common/listing.h"
#include "common/sudo.h"
#include "common/units.h"
#include "recorder/pipeline/pending.h"
#include "recorder/system/messages.h"

static struct error *adopt_final_trace(const struct series *series)
{
	struct stored_trace trace CLEANUP(stored_trace_close) =
		stored_trace_open(series->folder, series->name);
	bool is_pending = pending_clear(series, 0);
	if (trace.descriptor < 0)
		return NULL;
	uint64_t number;
	TRY(series_last_number(series, &number));
	struct path_text name = series_name(series, ++number);
	bool is_renamed = renameat(series->folder, series->name, series->folder, name.text) == 0;
	struct error *error = is_renamed
				      ? NULL
				      : error_from_errno(errno, "cannot keep the existing %s as %s",
							 series->name, name.text);
	if (is_pending)
		pending_set(series, is_renamed ? number : 0);
	return error;
}

/* A power cut can leave a part without its contents. */
static void keep_traces(int folder, numbered_files *parts)
{
	size_t kept = 0;
	VECTOR_FOR_EACH(part, parts) {
		struct stored_trace trace CLEANUP(stored_trace_close) =
			stored_trace_open(folder, part->path);
		if (trace.descriptor >= 0) {
			parts->items[kept++] = *part;
			continue;
		}
		if (S_ISREG(trace.status.st_mode) && !trace.status.st_size)
			unlinkat(folder, part->path, 0);
		free(part->path);
	}
	parts->count = kept;
}

static struct error *append_part(int folder, const char *name, const struct output_file *file)
{
	struct stored_trace part CLEANUP(stored_trace_close) = stored_trace_open(folder, name);
	ssize_t size;
	do
		size = sendfile(file->descriptor, part.descriptor, NULL, GIB);
	while (size > 0);
	return size ? error_from_errno(errno, "cannot copy %s", name) : NULL;
}

/* The trace lacks an end record, as its last part does, so reports say that it ends early. */
static struct error *join_parts(const struct series *series, int folder, uint64_t number,
				const numbered_files *parts)
{
	struct output_file file CLEANUP(output_file_deinit) = OUTPUT_FILE_NONE;
	TRY(series_create_file(series, number, &file));
	VECTOR_FOR_EACH(part, parts)
		TRY(append_part(folder, part->path, &file));
	if (fsync(file.descriptor) != 0)
		return error_from_errno(errno, "cannot write %s", file.name);
	return output_file_commit(&file);
}

static struct error *remove_temporaries(const struct series *series, int folder)
{
	DIR *listing AUTO(closedir) = open_listing(folder, ".");
	if (!listing)
		return error_from_errno(errno, "cannot list the folder");
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (output_file_is_temporary(entry->d_name, series_temporary_prefix(series).text))
			unlinkat(folder, entry->d_name, 0);
	}
	return NULL;
}

static struct error *adopt_parts(const struct series *series, const char *name, bool has_command)
{
	int folder AUTO_CLOSE =
		openat(series->folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (folder < 0 || fstat(folder, &status) != 0 || !user_is_trusted(status.st_uid) ||
	    folder_is_claimed(folder, 0))
		return NULL;
	numbered_files parts CLEANUP(numbered_files_deinit) = { 0 };
	TRY(numbered_files_list(folder, "", TRACE_EXTENSION, &parts));
	keep_traces(folder, &parts);
	if (parts.count) {
		uint64_t number;
		TRY(series_last_number(series, &number));
		TRY(join_parts(series, folder, ++number, &parts));
		if (has_command)
			pending_set(series, number);
		say("saved what an earlier recorder left in %s as %s", name,
		    series_path(series, number).text);
	}
	VECTOR_FOR_EACH(part, &parts)
		unlinkat(folder, part->path, 0);
	TRY(remove_temporaries(series, folder));
	unlinkat(series->folder, name, AT_REMOVEDIR);
	return NULL;
}

struct error *leftovers_adopt(const struct series *series, bool has_command)
{
	TRY(remove_temporaries(series, series->folder));
	TRY(adopt_final_trace(series));
	numbered_files folders CLEANUP(numbered_files_deinit) = { 0 };
	TRY(numbered_files_list_part_folders(series->folder, series->name, &folders));
	VECTOR_FOR_EACH(folder, &folders) {
		struct error *error = adopt_parts(series, folder->path, has_command);
		if (error)
			say_error(error_wrap(error, "warning: %s is left as it is", folder->path));
	}
	return NULL;
}
