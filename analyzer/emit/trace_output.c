#include "analyzer/emit/trace_output.h"

#include <errno.h>
#include <string.h>

struct error *trace_output_check(const char *path, const char *command)
{
	if (!path)
		return error_create("name the new trace: reel %s IN -o OUT", command);
	if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return error_create("a trace is not for a terminal: give -o a file's name");
	return NULL;
}

static struct error *write_piece(void *context, const void *bytes, size_t size)
{
	const struct output *output = context;
	return fwrite(bytes, 1, size, output->file) == size
		       ? NULL
		       : error_from_errno(errno, "cannot write %s", output->name);
}

struct trace_sink trace_output_sink(struct output *output)
{
	return (struct trace_sink){ write_piece, output };
}
