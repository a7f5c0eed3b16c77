/* What the sampling program and the recorder exchange. */
#pragma once

#include "bpf/kernel_stack_wire.h"

enum cpu_record_kind {
	CPU_RECORD_USER_STACK, /* a struct wire_stack_record */
	CPU_RECORD_KERNEL_ONLY, /* a struct cpu_record, as is the next */
	CPU_RECORD_IDLE_TASK,
};

struct cpu_body {
	__u64 period;
	__u32 cpu;
	__u32 kernel_stack;
};

_Static_assert(sizeof(struct cpu_body) <= WIRE_BODY_SIZE, "it lies in a wire_stack_record");

struct cpu_record {
	struct wire_header header;
	struct cpu_body body;
};
