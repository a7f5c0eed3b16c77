#include "format/file_set.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "format/numbered_files.h"

struct trace_file {
	char *name;
	size_t position; /* among the paths as they were given */
	int descriptor; /* -1 unless this module opened it */
	bool open;
	bool is_regular;
	bool is_part; /* it was found in a flight recorder's folder */
	bool is_live; /* that recorder runs */
	struct chunk_reader chunks;
	bool has_chunks;
	struct chunk_header first;
	/* Only for a file that starts where another does: */
	bool is_whole;
	uint64_t size; /* unwrapped */
	uint64_t next_sequence; /* after its last intact chunk */
};

static void close_file(struct trace_file *file)
{
	chunk_reader_deinit(&file->chunks);
	if (file->descriptor >= 0)
		close(take_descriptor(&file->descriptor));
	file->open = false;
}

static void destroy_file(struct trace_file *file)
{
	close_file(file);
	free(file->name);
	free(file);
}

void file_set_deinit(struct file_set *set)
{
	VECTOR_FOR_EACH(file, &set->files)
		destroy_file(*file);
	vector_deinit(&set->files);
}

static struct error *add_file(struct file_set *set, const char *name, struct trace_file **file)
{
	TRY(VECTOR_RESERVE(&set->files, set->files.count + 1));
	TRY_ALLOCATE(*file, 1);
	**file = (struct trace_file){ strdup(name), set->files.count, .descriptor = -1 };
	set->files.items[set->files.count++] = *file;
	return (*file)->name ? NULL : error_no_memory();
}

static bool is_regular(int descriptor)
{
	struct stat status;
	return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

static struct error *start_reading(struct trace_file *file, int descriptor)
{
	file->open = true;
	file->is_regular = is_regular(descriptor);
	return chunk_reader_init(&file->chunks, descriptor, NULL, file->name);
}

static struct error *open_file(struct trace_file *file)
{
	file->descriptor = open(file->name, O_RDONLY | O_CLOEXEC);
	if (file->descriptor < 0)
		return error_from_errno(errno, "cannot open %s", file->name);
	return start_reading(file, file->descriptor);
}

struct error *file_set_attach(struct file_set *set, int descriptor,
			      const struct byte_source *source, const char *name)
{
	struct trace_file *file;
	TRY(add_file(set, name, &file));
	set->has_pipe = !is_regular(descriptor);
	file->open = true;
	return chunk_reader_init(&file->chunks, descriptor, source, file->name);
}

/*
 * Reads the first chunk header, by which files are sorted. A regular file is then closed until its
 * turn, because a week of rotation leaves more files than a process may hold open. The few parts of
 * a flight recorder stay open, because it may delete them.
 */
static struct error *preview(struct trace_file *file)
{
	TRY(chunk_reader_preview(&file->chunks, &file->first, &file->has_chunks));
	if (file->is_regular && !file->is_part && file->descriptor >= 0)
		close_file(file);
	return NULL;
}

static int compare_files(const void *left_pointer, const void *right_pointer)
{
	const struct trace_file *left = *(struct trace_file *const *)left_pointer;
	const struct trace_file *right = *(struct trace_file *const *)right_pointer;
	if (left->has_chunks != right->has_chunks)
		return left->has_chunks ? -1 : 1;
	return COMPARE(left->first.sequence, right->first.sequence)
		       ?: COMPARE(left->position, right->position);
}

static struct error *examine(struct trace_file *file)
{
	TRY(open_file(file));
	file->next_sequence = file->first.sequence;
	bool is_damaged = false;
	for (;;) {
		struct chunk chunk;
		TRY(chunk_reader_next(&file->chunks, &chunk));
		if (chunk.state == CHUNK_ABSENT)
			break;
		bool is_intact = chunk.state == CHUNK_INTACT;
		is_damaged |= chunk.state == CHUNK_DAMAGED ||
			      (is_intact && chunk.header.sequence > file->next_sequence);
		file->is_whole = is_intact && !is_damaged && chunk.header.kind == CHUNK_END;
		if (is_intact)
			file->next_sequence =
				chunk.header.sequence + (chunk.header.kind != CHUNK_END);
	}
	file->size = file->chunks.input.offset;
	close_file(file);
	return NULL;
}

/* A file that the preview has left open cannot be read twice. */
static bool may_be_copies(const struct trace_file *one, const struct trace_file *other)
{
	return one != other && !one->open && !other->open && one->has_chunks && other->has_chunks &&
	       one->first.sequence == other->first.sequence;
}

static bool has_whole_copy(const struct file_set *set, const struct trace_file *file)
{
	VECTOR_FOR_EACH(other, &set->files) {
		if (may_be_copies(file, *other) && (*other)->is_whole &&
		    (*other)->size >= file->size && (*other)->next_sequence >= file->next_sequence)
			return true;
	}
	return false;
}

/*
 * The reader cannot go back for what it missed in one file, and takes the recording's end from the
 * last. So a damaged or cut file is left out if a whole one starts with it and is as long.
 */
static struct error *drop_flawed_copies(struct file_set *set)
{
	struct trace_file **files = set->files.items;
	size_t count = set->files.count;
	for (size_t index = 0; index < count; index++) {
		if ((index && may_be_copies(files[index], files[index - 1])) ||
		    (index + 1 < count && may_be_copies(files[index], files[index + 1])))
			TRY(examine(files[index]));
	}
	for (size_t index = count; index--;) {
		if (files[index]->size && !files[index]->is_whole &&
		    has_whole_copy(set, files[index])) {
			destroy_file(files[index]);
			VECTOR_SWAP_REMOVE(&set->files, index);
		}
	}
	VECTOR_SORT(&set->files, compare_files);
	return NULL;
}

static struct error *add_part(struct file_set *set, const char *path, bool is_live)
{
	int descriptor AUTO_CLOSE = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (descriptor < 0)
		return errno == ENOENT ? NULL : error_from_errno(errno, "cannot open %s", path);
	struct trace_file *file;
	TRY(add_file(set, path, &file));
	file->is_part = true;
	file->is_live = is_live;
	file->descriptor = take_descriptor(&descriptor);
	return start_reading(file, file->descriptor) ?: preview(file);
}

/* The recorder deletes the oldest part first, so opening the newest first leaves no hole. */
static struct error *add_parts(struct file_set *set, const char *folder)
{
	int descriptor AUTO_CLOSE = open(folder, O_RDONLY | O_CLOEXEC);
	bool is_live = folder_is_claimed(descriptor, 0);
	numbered_files parts CLEANUP(numbered_files_deinit) = { 0 };
	TRY(numbered_files_list_parts(folder, &parts));
	size_t before = set->files.count;
	for (size_t index = parts.count; index--;)
		TRY(add_part(set, parts.items[index].path, is_live));
	if (set->files.count > before)
		return NULL;
	return error_create("%s is a folder, and holds no parts of a flight recorder: name the "
			    "trace's files, or read all of its traces with --merge",
			    folder);
}

static struct error *check_one_recording(const struct file_set *set)
{
	const struct trace_file *reference = NULL;
	VECTOR_FOR_EACH(file, &set->files) {
		if (!(*file)->has_chunks)
			continue;
		reference = reference ?: *file;
		if ((*file)->first.recording != reference->first.recording)
			return error_create(
				"%s and %s are from different recordings: read them one "
				"at a time, or as a fleet with --merge",
				reference->name, (*file)->name);
	}
	return NULL;
}

bool path_is_folder(const char *path)
{
	struct stat status;
	return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

struct error *file_set_open(struct file_set *set, const char *const *paths, size_t count)
{
	if (!count)
		return error_create("no trace was given: name a file, or - for standard input");
	bool input_taken = false;
	for (size_t index = 0; index < count; index++) {
		if (path_is_folder(paths[index])) {
			TRY(add_parts(set, paths[index]));
			continue;
		}
		bool input = strcmp(paths[index], "-") == 0;
		if (input && input_taken)
			return error_create("standard input can be read only once: give - once");
		input_taken |= input;
		struct trace_file *file;
		TRY(add_file(set, input ? "standard input" : paths[index], &file));
		TRY(input ? start_reading(file, STDIN_FILENO) : open_file(file));
		set->has_pipe |= !file->is_regular;
		if (count > 1)
			TRY(preview(file));
	}
	TRY(check_one_recording(set));
	VECTOR_SORT(&set->files, compare_files);
	return drop_flawed_copies(set);
}

struct error *file_set_find_checkpoint(const struct file_set *set, struct checkpoint_finder *finder)
{
	for (size_t index = set->current; index < set->files.count && !finder->is_done; index++) {
		const struct trace_file *file = set->files.items[index];
		int opened AUTO_CLOSE = file->open ? -1 : open(file->name, O_RDONLY | O_CLOEXEC);
		if (!file->open || !file->chunks.input.wrapped)
			TRY(checkpoint_finder_search(
				finder, file->open ? file->chunks.input.descriptor : opened));
	}
	return NULL;
}

struct error *file_set_next(struct file_set *set, struct chunk *chunk)
{
	for (;; set->current++) {
		struct trace_file *file = set->files.items[set->current];
		if (!file->open)
			TRY(open_file(file));
		TRY(chunk_reader_next(&file->chunks, chunk));
		if (chunk->state != CHUNK_ABSENT || set->current + 1 == set->files.count)
			return NULL;
		set->earlier_bytes += file->chunks.input.offset;
		close_file(file);
	}
}

bool file_set_ends_in_live_part(const struct file_set *set)
{
	return set->files.items[set->files.count - 1]->is_live;
}

struct chunk_reader *file_set_reader(const struct file_set *set)
{
	return &set->files.items[set->current]->chunks;
}
