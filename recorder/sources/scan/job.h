/*
 * One scan of one process, from its start to its records.
 *
 * The steps that take long run on a thread of the job's own, so that the loop keeps reading events.
 * Only the main thread can stop the process, since that is its tracer.
 */
#pragma once

#include <pthread.h>

#include "recorder/sources/scan/capture.h"
#include "recorder/sources/scan/config.h"
#include "recorder/sources/scan/records.h"

/* What all jobs of a recording share. */
struct job_context {
	const struct scan_config *config;
	struct processes *processes;
	struct tracer *tracer;
	int doorbell; /* an eventfd, which a thread rings when it is done */
};

enum job_state {
	JOB_PREPARING,
	JOB_PREPARED,
	JOB_AWAITS_EVENTS, /* it has its copy */
	JOB_WALKING,
	JOB_ANALYSING, /* it needs the process no more */
	JOB_DONE,
};

struct job {
	const struct job_context *context;
	enum job_state state;
	unsigned attempts;
	uint32_t tid;
	struct scan_heading heading;
	struct subject subject;
	struct scan_analysis analysis;
	struct error *failure; /* why there is no scan, once it is done */
	pthread_t thread;
	bool has_thread;
	bool thread_is_done;
};

MUST_CHECK struct error *job_create(const struct job_context *context,
				    const struct process *process, struct job **job);

/* It waits for the job's thread. */
void job_destroy(struct job *job);

static inline bool job_is_working(const struct job *job)
{
	return job->state == JOB_PREPARING || job->state == JOB_WALKING ||
	       job->state == JOB_ANALYSING;
}

/* Moves the job on if its thread is done, or with `waits` once it is. */
void job_update(struct job *job, bool waits);

/* For a prepared job. It stays so if the process should be tried again later. */
void job_capture(struct job *job, const struct process *process, bool is_seized, bool is_at_exit);

/* For a job that awaits events, once those up to its moment have gone out and no others. */
void job_analyse(struct job *job, const struct process *process);
