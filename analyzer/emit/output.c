#include "analyzer/emit/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <string.h>

#include "analyzer/emit/terminal.h"
#include "analyzer/emit/text.h"
#include "common/string_printf.h"
#include "common/sudo.h"

static bool goes_to_file(const char *path)
{
	return path && strcmp(path, "-") != 0;
}

static bool same_file(const struct stat *left, const struct stat *right)
{
	return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

struct error *output_resolve(struct resolved_path *resolved, const char *path)
{
	uid_t caller;
	gid_t group;
	struct error *error AUTO_ERROR = resolved_path_init(
		resolved, path,
		find_sudo_caller(&caller, &group) ? FOLLOW_TRUSTED_LINKS : FOLLOW_PERMITTED_LINKS);
	return error ? error_create("cannot write %s", error_message(error)) : NULL;
}

struct error *output_check(const char *path)
{
	if (!goes_to_file(path))
		return NULL;
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	TRY(output_resolve(&resolved, path));
	if (resolved.entry < 0 && faccessat(resolved.folder, ".", W_OK, 0) != 0)
		return error_from_errno(errno, "cannot write %s", path);
	if (resolved.entry >= 0 && S_ISDIR(resolved.status.st_mode))
		return error_create("cannot write %s: it is a folder; give -o a file's name", path);
	return NULL;
}

static bool is_plain_file(const char *input, struct stat *status)
{
	int failed = strcmp(input, "-") ? stat(input, status) : fstat(STDIN_FILENO, status);
	return !failed && S_ISREG(status->st_mode);
}

bool output_would_overwrite(const char *path, const char *input)
{
	struct stat written;
	struct stat read;
	return is_plain_file(input, &read) && goes_to_file(path) && stat(path, &written) == 0 &&
	       same_file(&read, &written);
}

static bool may_everyone_reach(const char *input)
{
	char *path AUTO_FREE = realpath(strcmp(input, "-") ? input : "/dev/stdin", NULL);
	struct stat status;
	for (char *slash; path && (slash = strrchr(path, '/')) && slash > path;) {
		*slash = '\0';
		if (stat(path, &status) != 0 || !(status.st_mode & S_IXOTH))
			return false;
	}
	return path;
}

void output_inherit_privacy(struct output *output, const char *input)
{
	struct stat status;
	output->is_private |= !is_plain_file(input, &status) || !(status.st_mode & S_IROTH) ||
			      !may_everyone_reach(input);
}

struct error *output_refuse_terminal(const struct output *output, const char *example)
{
	if (goes_to_file(output->name) || !isatty(STDOUT_FILENO))
		return NULL;
	return error_create("this output is not for a terminal: add -o %s", example);
}

static bool wants_colour(FILE *file)
{
	const char *refusal = getenv("NO_COLOR") ?: "";
	return !*refusal && terminal_takes_codes(fileno(file));
}

/* Returns a descriptor, or -1 with errno set. */
static int open_descriptor(struct output *output, const struct resolved_path *resolved,
			   bool is_trace)
{
	/* A new report is written in place, so that one which streams can be followed. */
	if (resolved->entry >= 0 ? !resolved_path_is_stream(resolved) : is_trace) {
		errno = output_file_init_temporary(&output->replacement, resolved->folder,
						   resolved->name, resolved->name);
		if (!errno)
			return take_descriptor(&output->replacement.descriptor);
		/*
		 * A file can be writable in a folder that is not, and is then written in place. On
		 * a full disk that would only destroy it.
		 */
		if (errno == ENOSPC || errno == EDQUOT)
			return -1;
	}
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC |
		    (resolved->is_magic_link ? 0 : O_NOFOLLOW);
	return openat(resolved->folder, resolved->name, flags, output->is_private ? 0600 : 0666);
}

static void set_access(const struct output *output, const struct resolved_path *resolved)
{
	int descriptor = fileno(output->file);
	bool existed = resolved->entry >= 0;
	if (output->is_private && (!existed || output->replacement.name))
		give_to_sudo_caller(descriptor);
	else if (output->replacement.name)
		fchmod(descriptor, resolved->status.st_mode & 0777);
	else if (output->is_private && S_ISREG(resolved->status.st_mode) &&
		 fchmod(descriptor, 0600) != 0)
		text_line(stderr, "reel: cannot make %s private, as the trace is: %s", output->name,
			  strerror(errno));
}

static struct error *open_file(struct output *output, bool is_trace)
{
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	TRY(output_resolve(&resolved, output->name));
	int descriptor AUTO_CLOSE = open_descriptor(output, &resolved, is_trace);
	if (descriptor < 0 || !(output->file = fdopen(descriptor, "w")))
		return error_from_errno(errno, "cannot write %s", output->name);
	take_descriptor(&descriptor);
	set_access(output, &resolved);
	return NULL;
}

static struct error *open_output(struct output *output, bool is_trace)
{
	output->is_private |= is_trace;
	if (goes_to_file(output->name))
		TRY(open_file(output, is_trace));
	else
		*output = (struct output){ .file = stdout, .name = "standard output" };
	__fsetlocking(output->file, FSETLOCKING_BYCALLER);
	output->colour = wants_colour(output->file);
	return NULL;
}

struct error *output_open(struct output *output)
{
	return output->file ? NULL : open_output(output, false);
}

static struct error *write_piece(void *context, const void *bytes, size_t size)
{
	const struct output *output = context;
	if (fwrite(bytes, 1, size, output->file) != size)
		return error_from_errno(errno, "cannot write %s", output->name);
	return NULL;
}

struct trace_sink output_sink(struct output *output)
{
	return (struct trace_sink){ write_piece, output };
}

struct error *output_open_trace(struct output *output, const char *command, struct trace_sink *sink)
{
	if (!output->name)
		return error_create("name the new trace: reel %s IN -o OUT", command);
	if (!goes_to_file(output->name) && isatty(STDOUT_FILENO))
		return error_create("a trace is not for a terminal: give -o a file's name");
	*sink = output_sink(output);
	return open_output(output, true);
}

void output_deinit(struct output *output)
{
	if (output->file && output->file != stdout)
		fclose(output->file);
	output->file = NULL;
	if (output->replacement.name)
		output_file_deinit(&output->replacement);
}

struct error *output_finish(struct output *output)
{
	FILE *file = TAKE(output->file);
	bool failed = ferror(file);
	failed |= (file == stdout ? fflush(file) : fclose(file)) != 0;
	if (failed && errno == EPIPE)
		return NULL;
	if (failed || (errno = output_file_rename(&output->replacement)))
		return error_from_errno(errno, "cannot write %s", output->name);
	return NULL;
}

void output_style(const struct output *output, enum style style)
{
	static const char *const codes[] = {
		[STYLE_PLAIN] = "0", [STYLE_BOLD] = "1",    [STYLE_FAINT] = "2",
		[STYLE_RED] = "31",  [STYLE_YELLOW] = "33", [STYLE_GREEN] = "32",
	};
	if (output->colour)
		fprintf(output->file, "\033[%sm", codes[style]);
}

void output_print(const struct output *output, enum style style, const char *format, ...)
{
	output_style(output, style);
	text_put_and_free(output->file, FORMATTED(format));
	output_style(output, STYLE_PLAIN);
}

bool output_shares_stderr(const struct output *output)
{
	struct stat report;
	struct stat messages;
	return fstat(fileno(output->file), &report) == 0 && fstat(STDERR_FILENO, &messages) == 0 &&
	       same_file(&report, &messages);
}
