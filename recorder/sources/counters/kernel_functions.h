/* Counts the calls of kernel functions and of loaded BPF programs. */
#pragma once

#include "recorder/sources/counters/programs.h"

struct kernel_function {
	const struct count_request *request;
	uint32_t number; /* of the request */
	struct counters_bpf *programs;
	unsigned definitions; /* how many functions have its name */
	uint64_t skipped; /* by the kernel, as of the last check */
};

struct kernel_functions {
	struct pipeline *pipeline;
	const struct counting_programs *shared;
	VECTOR(struct kernel_function) all;
	uint64_t checked_at;
};

/*
 * Attaches to the requests that are not for user functions, with counting switched off. After a
 * failure, deinit is still to be called.
 */
MUST_CHECK struct error *kernel_functions_init(struct kernel_functions *functions,
					       struct pipeline *pipeline,
					       const count_requests *requests,
					       const struct counting_programs *programs);
void kernel_functions_deinit(struct kernel_functions *functions);

MUST_CHECK struct error *kernel_functions_start(struct kernel_functions *functions);

/* Now and then, records the spans in which the kernel has skipped a probe. */
MUST_CHECK struct error *kernel_functions_update(struct kernel_functions *functions);

MUST_CHECK struct error *kernel_functions_stop(struct kernel_functions *functions, uint64_t time);
