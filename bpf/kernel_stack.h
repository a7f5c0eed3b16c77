/* Takes the current kernel stack: as an id where the map has room for it, else as a record. */
#pragma once

#include "bpf/kernel_stack_wire.h"
#include "bpf/scratch.h"
#include "bpf/send.h"

/* A stack is never replaced or deleted, so an id keeps its meaning. */
struct {
	__uint(type, BPF_MAP_TYPE_STACK_TRACE);
	__uint(max_entries, KERNEL_STACK_IDS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, KERNEL_STACK_MAX_FRAMES * 8);
} kernel_stacks SEC(".maps");

__u32 kernel_stacks_sent;

/* Without an atomic count, each scratch slot has numbers of its own. */
static __always_inline __u32 number_kernel_stack(struct scratch *scratch)
{
#if LEGACY
	enum { SLOT_BITS = 12 };

	return scratch->kernel_stacks_sent++ << SLOT_BITS | scratch->number % (1 << SLOT_BITS);
#else
	(void)scratch;
	return __sync_fetch_and_add(&kernel_stacks_sent, 1);
#endif
}

static __always_inline __u32 take_kernel_stack(void *context, const struct wire_header *header)
{
	long id = bpf_get_stackid(context, &kernel_stacks, 0);
	if (id >= 0)
		return id;
	struct scratch *scratch = take_scratch();
	if (!scratch)
		return KERNEL_STACK_UNKNOWN;

	struct kernel_stack_record *record = (struct kernel_stack_record *)scratch->tail;
	__u32 number = KERNEL_STACK_SENT | number_kernel_stack(scratch);
	record->header = *header;
	record->header.kind = KERNEL_STACK_RECORD;
	record->header.by_other = true;
	record->number = number;
	__u64 size = bpf_get_stack(context, record->addresses, sizeof(record->addresses), 0);
	barrier_var(size);
	bool sent = size <= sizeof(record->addresses) &&
		    send_record(context, record, sizeof(*record) - sizeof(record->addresses) + size,
				false);
	release_scratch(scratch);
	return sent ? number : KERNEL_STACK_UNKNOWN;
}
