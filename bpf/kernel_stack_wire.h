/* How a record names its kernel stack. */
#pragma once

#include "bpf/wire.h"

enum {
	KERNEL_STACK_MAX_FRAMES = 127,
	KERNEL_STACK_IDS = 8192,
	/* A number below KERNEL_STACK_IDS is an id in the source's map of stacks. The others: */
	KERNEL_STACK_NONE = KERNEL_STACK_IDS, /* the task was not in the kernel */
	KERNEL_STACK_UNKNOWN,
	KERNEL_STACK_SENT = 1 << 30, /* and up: the number of a record that was sent just before */
};

/* In every source, a struct kernel_stack_record has this kind. */
enum { KERNEL_STACK_RECORD = 254 };

struct kernel_stack_record {
	struct wire_header header;
	__u64 number;
	__u64 addresses[KERNEL_STACK_MAX_FRAMES]; /* as many as the record's size leaves room for */
};
