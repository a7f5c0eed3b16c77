/* Follows the system calls with which a process restricts itself, or renames a thread. */
#pragma once

#include <linux/filter.h>

#include "recorder/agent/engine/session.h"

struct own_change {
	bool confines;
	bool was_confined;
	bool renames;
	const struct sock_fprog
		*filter; /* it is known to be readable only once the call succeeds */
};

/* Whether the system call, if it succeeds, puts the thread under seccomp. */
bool system_call_confines(long number, const long *arguments);

/* These two go around any system call. `program` is for a warning. */
struct own_change own_change_begin(struct thread *thread, long number, const long *arguments,
				   const char *program);
void own_change_end(struct thread *thread, const struct own_change *change, long result);
