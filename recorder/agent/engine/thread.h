/*
 * What the engine knows of one thread. The engine has no thread-local storage: its host keeps one
 * of these for each thread, zeroed at first, and hands it over with every call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum thread_state { THREAD_OUTSIDE, THREAD_RECORDING };

struct thread {
	uint64_t random; /* 0 until it is seeded */
	struct writer *writer;
	uint64_t revision; /* the last of `own.revision` that it has seen */
	uint64_t key; /* of the image that `writer` and `tid` belong to */
	uint64_t last_stamp;
	uint8_t state; /* enum thread_state */
	uint8_t loss_cause; /* enum loss_cause: why it could not write, when it last could not */
	bool keeps_writer; /* rather than borrowing one for each event */
	bool exiting;
	bool is_deputy;
	uint32_t borrowings;
	uint32_t tid;
	char name[16];
	/* The part of its own stack that is known to be readable. */
	uint64_t stack_low;
	uint64_t stack_high;
	uint64_t stack_floor; /* anything below is another stack */
};
