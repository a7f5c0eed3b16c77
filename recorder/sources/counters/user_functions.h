/*
 * Counts the calls of user functions, with probes on their entry and exit instructions.
 *
 * Once the targets' code is known, a function that cannot be counted is an error. For code that
 * comes later it is a warning.
 */
#pragma once

#include "recorder/sources/counters/programs.h"
#include "recorder/targets/targets.h"

struct user_functions;

MUST_CHECK struct error *user_functions_create(struct targets *targets,
					       const count_requests *requests,
					       const struct counting_programs *programs,
					       struct user_functions **functions);
void user_functions_destroy(struct user_functions *functions);

MUST_CHECK struct error *user_functions_notice(struct user_functions *functions,
					       const struct process_change *change);
MUST_CHECK struct error *user_functions_update(struct user_functions *functions,
					       bool *has_more_work);
MUST_CHECK struct error *user_functions_stop(struct user_functions *functions, uint64_t time);
