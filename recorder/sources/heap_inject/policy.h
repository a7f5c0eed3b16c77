/* Whether a process's own policy allows the agent in. A refusal is final, and the error says why.
 */
#pragma once

#include "recorder/targets/ptrace/borrow.h"

/* What is known before the process is stopped. */
struct policy {
	bool has_filters; /* some thread may have a seccomp filter */
	uint32_t tried_filters; /* so many are the recorder's own, and are known to allow the agent
				 */
	bool has_locked_memory;
};

MUST_CHECK struct error *policy_read(struct policy *policy, uint32_t pid, uint32_t tried_filters);

/* Takes one thread's present seccomp mode into account. */
MUST_CHECK struct error *policy_read_mode(struct policy *policy, uint32_t tid);

/* Reads and evaluates the filters of a stopped thread, and makes no call in it. */
MUST_CHECK struct error *policy_check_filters(const struct policy *policy, uint32_t tid);

/* Asks the kernel, through the thread, about memory-deny-write-execute. */
MUST_CHECK struct error *policy_check_new_code(struct borrowing *borrowing);

/* How many filters this process is under, if a child survives all of the agent's calls; else 0. */
uint32_t count_filters_that_allow_injection(void);
