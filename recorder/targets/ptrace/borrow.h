/*
 * Has one thread of a frozen process make system calls for the recorder.
 *
 * The calls go through a stub that is written into unused bytes after a module's code. Whenever the
 * recorder dies, the stub finishes its call, and puts the thread's registers and signal mask back.
 */
#pragma once

#include <sys/syscall.h>

#include "recorder/targets/ptrace/freeze.h"

struct borrowing {
	struct tracer *tracer;
	struct frozen_thread *thread; /* NULL unless it is borrowed */
	int memory;
	uint64_t stub;
	size_t stub_size;
	uint8_t replaced[LARGEST_STUB];
	uint64_t signal_mask;
	struct kept_vectors vectors;
	unsigned long_waits;
	bool has_left_stop;
};

/* The thread that is best borrowed. */
struct frozen_thread *borrowing_choose(struct freeze *freeze);

/* Returns the address of so many executable bytes that nothing uses, within reach of `ip`, or 0. */
typedef uint64_t stub_placer(const void *context, uint64_t ip, size_t size);

MUST_CHECK struct error *borrowing_init(struct borrowing *borrowing, struct tracer *tracer,
					struct frozen_thread *thread, int memory,
					stub_placer *place, const void *context);

/* Gives the thread back, and erases the stub. False if the thread has gone, or has not stopped. */
bool borrowing_end(struct borrowing *borrowing);

/* Returns the call's result. That is -ESRCH or -ETIMEDOUT once the thread is lost. */
int64_t borrowing_call(struct borrowing *borrowing, enum stub_entry entry, long number,
		       const uint64_t arguments[6]);

#define REMOTE_CALL(borrowing, name, ...)                                                          \
	borrowing_call(borrowing, STUB_PLAIN, SYS_##name, (const uint64_t[6]){ __VA_ARGS__ })
