/* A look at the start of a file that may be a trace, and that anybody may have put there. */
#pragma once

#include <sys/stat.h>

#include "format/chunk.h"

struct stored_trace {
	int descriptor; /* -1 unless there is a regular file that starts as a trace does */
	int failure; /* the errno value if there is a regular file that cannot be opened */
	struct stat status;
	struct chunk_header first;
};

/* Never follows a symlink, nor opens a pipe or a device. */
struct stored_trace stored_trace_open(int folder, const char *name);
void stored_trace_close(struct stored_trace *trace);
