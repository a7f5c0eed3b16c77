#include "format/stored_trace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct stored_trace stored_trace_open(int folder, const char *name)
{
	struct stored_trace trace = { .descriptor = -1 };
	if (fstatat(folder, name, &trace.status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(trace.status.st_mode))
		return trace;
	int descriptor AUTO_CLOSE =
		openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	trace.failure = descriptor < 0 && errno != ENOENT ? errno : 0;
	uint8_t start[TRACE_SIGNATURE_SIZE + CHUNK_HEADER_SIZE];
	if (descriptor >= 0 && pread(descriptor, start, sizeof(start), 0) == sizeof(start) &&
	    memcmp(start, TRACE_MAGIC, TRACE_MAGIC_SIZE) == 0 &&
	    chunk_header_decode(start + TRACE_SIGNATURE_SIZE, &trace.first))
		trace.descriptor = take_descriptor(&descriptor);
	return trace;
}

void stored_trace_close(struct stored_trace *trace)
{
	close_if_open(&trace->descriptor);
}
