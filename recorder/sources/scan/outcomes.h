/* Tells the trace, and the user, what has become of each process's scan. */
#pragma once

#include "recorder/sources/scan/job.h"

/* Start with `{ processes }`. */
struct outcomes {
	struct processes *processes;
	struct map said; /* hashes of the warnings' causes */
	uint64_t unsaid; /* refusals */
};

void outcomes_deinit(struct outcomes *outcomes);

/* For a job that is done, and has not failed. */
MUST_CHECK struct error *outcomes_add_scan(struct outcomes *outcomes, struct process *process,
					   const struct job *job);

MUST_CHECK struct error *outcomes_add_refusal(struct outcomes *outcomes,
					      const struct process *process,
					      enum scan_occasion occasion, const char *reason);

/* For a process that never had a scan, as its exit is written or as the recording ends. */
MUST_CHECK struct error *outcomes_add_omission(struct outcomes *outcomes,
					       const struct process *process);

/* Says how many refusals were not named. */
void outcomes_sum_up(const struct outcomes *outcomes);
