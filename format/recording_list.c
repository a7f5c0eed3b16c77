#include "format/recording_list.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "common/map.h"
#include "common/string_printf.h"
#include "common/units.h"
#include "format/numbered_files.h"
#include "format/reader.h"

typedef VECTOR(struct found_file {
	const char *path;
	dev_t device;
	ino_t inode;
	uint64_t size;
	int error_number;
	bool is_pipe; /* or another file that cannot be read twice */
	bool is_expected; /* to be a trace */
}) found_files;

DEFINE_AUTO(FTS, fts_close)

static struct error *add_found(struct recording_list *list, const FTSENT *entry, found_files *files)
{
	uint32_t name;
	TRY(string_table_add(&list->names, entry->fts_path, entry->fts_pathlen, &name));
	struct found_file file = {
		list->names.strings.items[name],
		.error_number = entry->fts_info == FTS_SLNONE ? ENOENT : entry->fts_errno,
		.is_pipe = entry->fts_info == FTS_DEFAULT,
		.is_expected = !entry->fts_level || entry->fts_info == FTS_DNR ||
			       strstr(entry->fts_name, TRACE_EXTENSION),
	};
	if (!file.error_number) {
		file.device = entry->fts_statp->st_dev;
		file.inode = entry->fts_statp->st_ino;
		file.size = entry->fts_statp->st_size;
	}
	return VECTOR_PUSH(files, file);
}

static struct error *walk(struct recording_list *list, const char *path, found_files *files)
{
	if (strcmp(path, "-") == 0)
		return error_create("--merge reads each trace twice, so not from standard input: "
				    "save it as a file");
	FTS *tree AUTO(fts_close) =
		fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!tree)
		return error_from_errno(errno, "cannot read %s", path);
	for (FTSENT *entry; (entry = fts_read(tree));) {
		bool is_hidden = entry->fts_level && entry->fts_name[0] == '.';
		bool is_of_parts = is_named_as_parts(entry->fts_path);
		if (entry->fts_info == FTS_DP || entry->fts_info == FTS_DC ||
		    (entry->fts_info == FTS_D && !is_hidden && !is_of_parts))
			continue;
		fts_set(tree, entry, FTS_SKIP);
		if (!is_hidden)
			TRY(add_found(list, entry, files));
	}
	return NULL;
}

static int compare_paths(const void *left_file, const void *right_file)
{
	const struct found_file *left = left_file;
	const struct found_file *right = right_file;
	return strcmp(left->path, right->path) ?: COMPARE(right->is_expected, left->is_expected);
}

static struct error *read_header(const struct found_file *file, struct trace_header *header)
{
	if (file->error_number)
		return error_from_errno(file->error_number, "cannot read %s", file->path);
	if (file->is_pipe)
		return error_create("%s cannot be read twice: save it as a file", file->path);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(trace_reader_open(&file->path, 1, &reader));
	*header = *trace_reader_header(reader);
	return NULL;
}

static struct error *add_to_recording(struct recording_list *list, struct map *by_id,
				      const struct found_file *file,
				      const struct trace_header *header)
{
	struct map_entry *known;
	TRY(map_insert(by_id, header->recording_id, &known));
	if (!known->value) {
		TRY(VECTOR_PUSH(&list->recordings,
				(struct recording){ header->recording_id, header->wall_clock_start,
						    header->monotonic_start,
						    .sources = header->sources }));
		known->value = list->recordings.count;
	}
	struct recording *recording = &list->recordings.items[known->value - 1];
	recording->size += file->size;
	recording->name = recording->name ?: file->path;
	if (recording->paths.count == 1) {
		char *name AUTO_FREE = string_printf("the recording of %s", recording->name);
		TRY_MEMORY(name);
		uint32_t id;
		TRY(string_table_add(&list->names, name, strlen(name), &id));
		recording->name = list->names.strings.items[id];
	}
	return VECTOR_PUSH(&recording->paths, file->path);
}

static struct error *sort_into_recordings(struct recording_list *list, const found_files *files)
{
	struct map by_id CLEANUP(map_deinit) = { 0 };
	struct intern_table seen CLEANUP(intern_table_deinit);
	intern_table_init(&seen, sizeof(uint64_t[2]), sizeof(uint64_t[2]));
	const char *first_other = NULL;
	size_t others = 0;
	VECTOR_FOR_EACH(file, files) {
		size_t count = seen.count;
		TRY(intern_table_add(&seen, (uint64_t[]){ file->device, file->inode },
				     &(uint32_t){ 0 }));
		if (file->error_number ? file > files->items && file[-1].path == file->path
				       : seen.count == count)
			continue;
		struct trace_header header = { 0 };
		struct error *error AUTO_ERROR = read_header(file, &header);
		if (!error) {
			TRY(add_to_recording(list, &by_id, file, &header));
		} else if (error_number(error) == ENOMEM) {
			return TAKE(error);
		} else if (file->is_expected || error_number(error)) {
			list->unreadable++;
			TRY(warnings_add(&list->warnings, WARNING_LOUD, "%s; it is left out",
					 error_message(error)));
		} else if (!others++) {
			first_other = file->path;
		}
	}
	return others ? warnings_add(&list->warnings, WARNING_REMARK, "passed over %s, %s %s",
				     format_counted(others, "other file").text,
				     others == 1 ? "which is no trace:" : "such as", first_other)
		      : NULL;
}

static int compare_starts(const void *left_recording, const void *right_recording)
{
	const struct recording *left = left_recording;
	const struct recording *right = right_recording;
	return COMPARE(left->wall_clock_start, right->wall_clock_start)
		       ?: COMPARE(left->monotonic_start, right->monotonic_start)
		       ?: (left->monotonic_start ? COMPARE(right->size, left->size) : 0)
		       ?: COMPARE(left->id, right->id);
}

/* A rewritten copy has an id of its own, but both clocks' readings at the start give it away. */
static struct error *drop_copies(struct recording_list *list)
{
	struct error *error = NULL;
	struct recording *kept = NULL;
	VECTOR_FOR_EACH(recording, &list->recordings) {
		if (!kept || !recording->monotonic_start ||
		    recording->monotonic_start != kept->monotonic_start ||
		    recording->wall_clock_start != kept->wall_clock_start) {
			kept = kept ? kept + 1 : recording;
			*kept = *recording;
			continue;
		}
		error = error
				?: warnings_add(
					   &list->warnings, WARNING_REMARK,
					   "passed over %s, a copy of the same recording as %s",
					   recording->paths.items[0], kept->paths.items[0]);
		vector_deinit(&recording->paths);
	}
	list->recordings.count = kept ? kept + 1 - list->recordings.items : 0;
	return error;
}

struct error *recording_list_init(struct recording_list *list, const char *const *paths,
				  size_t count)
{
	*list = (struct recording_list){ 0 };
	found_files files CLEANUP(vector_deinit) = { 0 };
	for (size_t index = 0; index < count; index++)
		TRY(walk(list, paths[index], &files));
	VECTOR_SORT(&files, compare_paths);
	TRY(sort_into_recordings(list, &files));
	VECTOR_SORT(&list->recordings, compare_starts);
	TRY(drop_copies(list));
	if (list->recordings.count)
		return NULL;
	return error_create("there is no trace to merge: %s",
			    list->warnings.list.count ? list->warnings.list.items[0].text
						      : "the folders are empty");
}

void recording_list_deinit(struct recording_list *list)
{
	VECTOR_FOR_EACH(recording, &list->recordings)
		vector_deinit(&recording->paths);
	vector_deinit(&list->recordings);
	warnings_deinit(&list->warnings);
	string_table_deinit(&list->names);
}
