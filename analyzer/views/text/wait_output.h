/* What a report on off-CPU or wall time has beyond one on CPU samples. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"
#include "analyzer/models/function_costs.h"

/* For a function's row: ", in pthread_mutex_lock: 19 waits of up to 400 ms", or nothing. */
void function_waits_write_text(const struct function_cost *cost, const struct output *output);
void function_waits_write_json(const struct function_cost *cost, struct json *json);

/* Below a row that dominates the report, and may hide waits of several kinds: its callers. */
MUST_CHECK struct error *waiter_callers_write_text(const struct profile *profile,
						   const struct function_cost *cost, FILE *file);

/* How the first `shown` threads spent their time. */
void thread_times_write_text(const struct profile *profile, size_t shown,
			     const struct output *output);

/* The sums for the whole profile, and the key "threads". */
void thread_times_write_json(const struct profile *profile, size_t shown, struct json *json);
