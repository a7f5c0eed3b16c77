/*
 * Keeps a probe on a kernel function from sending while its own thread is already sending.
 *
 * The ring has a spin lock, and the functions that take and release it can be probed. Sending from
 * there would wait for the lock for ever, with interrupts off, and so stop the machine.
 */
#pragma once

#include "bpf/shared.h"

enum { SENDER_COUNT_BITS = 16 };

/*
 * Each CPU has a word in `reel_senders`, to which a program adds this mark while it is inside
 * bpf_ringbuf_output. The low 16 bits of the word therefore count the sends in progress on the CPU.
 * If there is exactly one, the bits above are the low 48 of its task's address, which identify it.
 */
static __always_inline __u64 sender_mark(void)
{
	return bpf_get_current_task() << SENDER_COUNT_BITS | 1;
}

/* This CPU's word, or NULL if no guard is needed. A preempted program stays on its CPU. */
static __always_inline __u64 *senders_on_cpu(void)
{
	__u32 zero = 0;
	return settings.guards_ring ? bpf_map_lookup_elem(&reel_senders, &zero) : 0;
}

static __always_inline long guarded_ring_output(void *record, __u64 size, __u64 flags)
{
	__u64 *senders = senders_on_cpu();
	if (senders)
		__sync_fetch_and_add(senders, sender_mark());
	long failure = bpf_ringbuf_output(&reel_ring, record, size, flags);
	if (senders)
		__sync_fetch_and_add(senders, -sender_mark());
	return failure;
}

/*
 * Whether the current thread may be inside a send. If the only sender is another task, that one was
 * preempted and so does not hold the lock, which is taken with interrupts off. With several senders
 * the word cannot tell whether this thread is among them, so the safe answer is yes.
 */
static __always_inline bool may_hold_ring_lock(void)
{
	const __u64 *senders = senders_on_cpu();
	__u64 marks = senders ? *senders : 0;
	return marks == sender_mark() || marks % (1 << SENDER_COUNT_BITS) > 1;
}
