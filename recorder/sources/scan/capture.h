/* Gets a process ready to be scanned, and stops it for as long as the copy takes. */
#pragma once

#include "recorder/sources/scan/subject.h"
#include "recorder/targets/ptrace/tracee.h"

/*
 * Looks at the running process, and gets the memory for its copy. It refuses one whose pause would
 * be too long, or for which too little memory is free. It may run on any thread.
 */
MUST_CHECK struct error *capture_prepare(struct subject *subject, uint32_t tid, uint64_t max_pause);

struct capture {
	struct tracer *tracer;
	uint64_t max_pause;
	bool is_seized; /* for life. The caller then resumes the threads */
	uint64_t leaving_frame; /* in which an agent holds the thread that ends the process, or 0 */
	bool may_give_way; /* to a thread that stays in the allocator, with EAGAIN */
	/* The results: */
	uint64_t moment;
	uint64_t pause;
};

/* The error number is ESRCH if the process has gone, and EAGAIN if a later try may work. */
MUST_CHECK struct error *capture_take(struct capture *capture, struct subject *subject);
