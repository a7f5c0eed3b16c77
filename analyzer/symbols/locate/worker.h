/*
 * Runs a job in a child process, so that a library that crashes, spins or eats memory on a damaged
 * file takes nothing else with it. The job sees a copy of the caller's memory and answers in bytes.
 */
#pragma once

#include "common/buffer.h"

/* A job appends to `answer`. What it sent before a failure still arrives. */
typedef struct error *worker_job(void *context, struct buffer *answer);

/* Fails if the job failed or was killed. */
MUST_CHECK struct error *worker_run(worker_job *job, void *context, struct buffer *answer);

/* A job calls this to send and empty its answer so far. */
MUST_CHECK struct error *worker_send(struct buffer *answer);

/*
 * A job calls this before it parses `size` bytes of input. The first call closes off its stderr and
 * limits its processor time and memory to suit that size; later calls raise the limits.
 */
void worker_confine(uint64_t size);
