/* The types of registers.h and waits.h for arm64. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct registers {
	/* As NT_PRSTATUS lays them out: */
	uint64_t x[31], sp, pc, pstate;

	uint64_t thread_pointer;
	int32_t call; /* the system call that the kernel knows the thread to be in, or -1 */
	bool is_at_call; /* the next instruction is svc */
	bool is_after_call; /* the previous one was, and has failed with EINTR */
};

/* Only `b` needs no register. This leaves room for the stub's size and for rseq's abort. */
#define STUB_REACH (120ULL << 20)

struct scalable_header {
	uint32_t size, largest_size;
	uint16_t length, largest_length; /* of a vector, in bytes */
	uint16_t flags, reserved;
};

/* As NT_ARM_SVE lays them out, for vectors of up to 256 bytes: z0 to z31, p0 to p15, and FFR. */
struct kept_vectors {
	struct scalable_header header;
	uint8_t bytes[9216];
	size_t size; /* 0 if the thread has nothing that a system call would destroy */
};

struct cut_wait {
	uint64_t call[9]; /* before the stop: its number and arguments, sp and pc, as /proc has them
			   */
	enum { REENTRY_NONE, REENTRY_BEFORE_CALL, REENTRY_IN_CALL } reentry;
	bool was_rewound; /* by the recorder, after the call had failed */
	uint64_t held_signals; /* which the recorder has blocked until the thread is in its call */
};
