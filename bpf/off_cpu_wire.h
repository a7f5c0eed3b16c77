/*
 * What the programs that follow waits and the recorder exchange.
 *
 * A thread that leaves the CPU is blocked until it is woken, and then runnable until it runs. Those
 * are two waits, which share the user stack of its departure.
 */
#pragma once

#include "bpf/kernel_stack_wire.h"

enum { OFF_CPU_MAX_THREADS = 32768 };

/* The recorder asserts that these are the format's numbers. */
enum off_cpu_state { OFF_CPU_SLEEPING, OFF_CPU_UNINTERRUPTIBLE, OFF_CPU_STOPPED, OFF_CPU_RUNNABLE };

enum departure_stack {
	DEPARTURE_STACK_SENT,
	DEPARTURE_STACK_NONE, /* a kernel thread, or one that has never run */
	DEPARTURE_STACK_MISSING, /* the thread left before the recording, or the buffer was full */
};

struct wire_wait {
	__u64 since; /* 0 while the thread runs */
	__u64 departed_at; /* the time of the record that has its user stack */
	__u8 state; /* enum off_cpu_state */
	__u8 stack; /* enum departure_stack */
	__u8 began_earlier;
	__u8 ended_unseen; /* so its kernel stack is gone */
	__u8 padding[4];
};

/* The value of the map of threads, whose key is the address of the task. */
struct off_cpu_thread {
	struct wire_wait wait;
	__u64 announced; /* the `since` of the latest wait that a sweep has reported */
	__u64 arrived_at; /* on a CPU, the last time */
	__u64 runtime; /* the kernel's sum of its CPU time, at its last departure */
	__s64 unsampled_time; /* its time on a CPU up to its last departure, less its samples' */
	/* For short waits, blocked and runnable: */
	struct wait_sampler {
		__u64 time; /* the sum of their lengths */
		__u64 next; /* the point in that sum which picks the next sample */
	} samplers[2];
};

/* Mapped into the recorder. */
struct off_cpu_control {
	__u64 began_at; /* the programs do nothing while this is 0 */
	__u64 shortest_exact;
	__u64 shortest_announced;
	__u64 was_full; /* a thread has found no room in the map */
	__u64 unannounced; /* the waits that the latest sweep could not send */
};

enum off_cpu_record_kind {
	OFF_CPU_DEPARTURE, /* a struct wire_stack_record, whose body starts with the task */
	OFF_CPU_WAIT_ENDED, /* a struct wait_record, as are the others */
	OFF_CPU_WAIT_OPEN,
	OFF_CPU_THREAD_ENDED,
};

struct wait_record {
	struct wire_header header;
	__u64 task;
	struct wire_wait wait;
	__u64 weight; /* 0 unless it is a sample */
	/* Only for an open wait whose stack is missing: */
	struct unwind_registers registers;
	__u64 thread_pointer;
	__u32 epoch;
	__u32 kernel_frames;
	__u64 kernel_stack[KERNEL_STACK_MAX_FRAMES]; /* only `kernel_frames` of them are sent */
};
