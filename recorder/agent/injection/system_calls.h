/* The system calls that an injected agent makes, and that the recorder makes in its target. */
#pragma once

#include <stddef.h>

#include "recorder/agent/seccomp_filter.h"

struct needed_call {
	const char *name;
	struct planned_call call;
};

extern const struct needed_call needed_calls[];
extern const size_t needed_call_count;

/* The name of the first that the filter may not allow, or NULL. */
const char *filter_find_refusal(const struct sock_fprog *filter);

/*
 * Whether the filter allows new code. The agent is never writable and executable, but a filter that
 * forbids that, as systemd's MemoryDenyWriteExecute does, is meant to keep it out too.
 */
bool filter_allows_new_code(const struct sock_fprog *filter);
