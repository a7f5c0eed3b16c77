#include "analyzer/playback/growing_trace.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "analyzer/playback/whereabouts.h"
#include "common/string_printf.h"
#include "format/file_set.h"

enum { POLL_MILLISECONDS = 100, POLLS_FOR_A_NEW_TRACE = 30 };

/* Where the number starts in app.0007.reel or app.reel.parts/000007.reel. */
static size_t number_position(const char *path)
{
	size_t position = trace_stem_length(path);
	while (position && isdigit((unsigned char)path[position - 1]))
		position--;
	return position;
}

static struct error *open_path(struct growing_trace *trace, const char *path)
{
	int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC)
					   : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (descriptor < 0)
		return error_from_errno(errno, "cannot read %s", path);
	close_if_open(&trace->descriptor);
	trace->descriptor = descriptor;
	if (isatty(descriptor))
		return error_create("%s is a terminal: name a trace file, or pipe one in",
				    trace->name);
	struct stat status;
	trace->is_stream = fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode);

	free(trace->path);
	TRY_MEMORY(trace->path = strdup(path));
	free(trace->series);
	TRY_MEMORY(trace->series = strndup(path, number_position(path)));
	trace->number = strtoull(path + number_position(path), NULL, 10);
	return NULL;
}

/* Old files may be deleted at any time, so it takes the first later one that is still there. */
static struct error *open_next_numbered(struct growing_trace *trace, bool *is_found)
{
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(numbered_files_list(AT_FDCWD, trace->series, TRACE_EXTENSION, &files));
	const char *next = NULL;
	for (size_t index = files.count; index-- && files.items[index].number > trace->number;)
		next = files.items[index].path;
	*is_found = false;
	struct error *error AUTO_ERROR = next ? open_path(trace, next) : NULL;
	if (error && error_number(error) != ENOENT)
		return TAKE(error);
	*is_found = next && !error;
	return NULL;
}

static struct error *open_first_part(struct growing_trace *trace, const char *folder,
				     bool *is_found)
{
	free(trace->series);
	TRY_MEMORY(trace->series = string_printf("%s/", folder));
	return open_next_numbered(trace, is_found);
}

static struct error *open_by_name(struct growing_trace *trace, const char *path, bool *is_found)
{
	if (path_is_folder(path))
		return open_first_part(trace, path, is_found);
	struct whereabouts found CLEANUP(whereabouts_deinit) = { 0 };
	TRY(whereabouts_find(path, &found));
	if (found.parts)
		return open_first_part(trace, found.parts, is_found);
	*is_found = access(path, F_OK) == 0;
	if (*is_found || !found.files.count)
		return *is_found ? open_path(trace, path) : NULL;
	const struct numbered_file *first = &found.files.items[found.first_of_latest];
	free(trace->series);
	TRY_MEMORY(trace->series = strndup(first->path, number_position(first->path)));
	trace->number = first->number - !!first->number;
	return open_next_numbered(trace, is_found);
}

static int compare_paths(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

struct error *growing_trace_init(struct growing_trace *trace, const text_list *paths)
{
	const char *path = paths->items[0];
	bool is_piped = strcmp(path, "-") == 0;
	*trace = (struct growing_trace){ .name = paths->count > 1 ? "the recording"
						 : is_piped	  ? "standard input"
								  : path,
					 .paths_opened = 1,
					 .descriptor = -1 };
	VECTOR_FOR_EACH(given, paths)
		TRY(VECTOR_PUSH(&trace->paths, *given));
	VECTOR_SORT(&trace->paths, compare_paths);
	if (paths->count > 1 || is_piped)
		return open_path(trace, trace->paths.items[0]);

	/* The recorder is often started in the background just before. */
	for (int polls = 0; polls < POLLS_FOR_A_NEW_TRACE; polls++) {
		bool is_found;
		TRY(open_by_name(trace, path, &is_found));
		if (is_found)
			return NULL;
		growing_trace_wait(trace);
	}
	if (access(path, R_OK) != 0)
		return error_from_errno(errno, "cannot read %s", path);
	return error_create("%s is a folder without a flight recorder's parts", path);
}

/*
 * A flight recorder removes its folder once it has joined the parts, the last of which may be
 * unread. The reader passes over the joined trace's chunks that it has had.
 */
static struct error *open_joined_parts(struct growing_trace *trace, bool *is_found)
{
	size_t length = strlen(trace->series);
	if (!length || trace->series[length - 1] != '/' || access(trace->series, F_OK) == 0)
		return NULL;
	if (!is_named_as_parts(trace->series))
		return NULL;
	const char *dot = strrchr(trace->series, '.');
	char *joined AUTO_FREE = strndup(trace->series, dot - trace->series);
	TRY_MEMORY(joined);
	*is_found = true;
	return open_path(trace, joined);
}

/* A file that has only lost its name may still grow. */
static struct error *check_not_replaced(const struct growing_trace *trace)
{
	struct stat open;
	struct stat named;
	if (fstat(trace->descriptor, &open) != 0 || stat(trace->path, &named) != 0 ||
	    (named.st_ino == open.st_ino && open.st_size >= lseek(trace->descriptor, 0, SEEK_CUR)))
		return NULL;
	return error_create("%s has been replaced: start the watch again", trace->path);
}

static struct error *leave_file(struct growing_trace *trace, const struct playback *playback,
				bool *has_next)
{
	*has_next = trace->paths_opened < trace->paths.count;
	if (*has_next)
		return open_path(trace, trace->paths.items[trace->paths_opened++]);
	bool has_end_record = playback && playback->status->ended;
	bool continues = has_end_record &&
			 strcmp(catalog_string(playback->catalog, playback->status->end_reason),
				END_REASON_CONTINUES) == 0;
	/* The reader can say what a short file is only once it has seen its end. */
	bool is_no_trace = !playback && ++trace->polls_for_header > POLLS_FOR_A_NEW_TRACE;
	trace->has_ended = trace->is_stream || is_no_trace || (has_end_record && !continues);
	if (trace->has_ended)
		return NULL;
	if (continues)
		TRY(open_next_numbered(trace, has_next));
	if (!*has_next)
		TRY(open_joined_parts(trace, has_next));
	return *has_next ? NULL : check_not_replaced(trace);
}

struct error *growing_trace_read(struct growing_trace *trace, const struct playback *playback,
				 void *bytes, size_t *size)
{
	size_t room = *size;
	*size = 0;
	for (bool has_next = true; has_next;) {
		if (poll(&(struct pollfd){ trace->descriptor, POLLIN, 0 }, 1, 0) <= 0)
			return NULL;
		ssize_t count = read(trace->descriptor, bytes, room);
		if (count < 0)
			return error_from_errno(errno, "cannot read %s", trace->name);
		*size = count;
		if (count)
			return NULL;
		TRY(leave_file(trace, playback, &has_next));
	}
	return NULL;
}

void growing_trace_wait(const struct growing_trace *trace)
{
	poll(&(struct pollfd){ trace->descriptor, POLLIN, 0 }, trace->is_stream, POLL_MILLISECONDS);
}
