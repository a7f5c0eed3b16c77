/*
 * Walks the current thread's user stack with the rules that the recorder has supplied so far.
 *
 * At the first address without a rule, the rest of the stack's bytes go along with the record. The
 * recorder finishes that walk and supplies the rules that it needed.
 */
#pragma once

#include "bpf/python_stack.h"
#include "bpf/rules_map.h"
#include "bpf/scratch.h"
#include "bpf/send.h"
#include "bpf/uprobe_detours.h"

enum { FRAMES_SIZE = UNWIND_MAX_FRAMES * 8 };

/* One read costs as much as copying a kilobyte, so the stack is read in windows. */
static __always_inline bool read_stack_word(void *stack, __u64 address, __u64 *value)
{
	struct scratch *scratch = stack;
	__u64 offset = address - scratch->window_start;
	if (offset >= scratch->window_size) {
		/* The next page may be absent, which would fail the whole read. */
		__u64 size = PAGE_SIZE - address % PAGE_SIZE;
		if (size > STACK_WINDOW_SIZE)
			size = STACK_WINDOW_SIZE;
		scratch->window_size = 0;
		if (bpf_probe_read_user(scratch->window, size, (const void *)address))
			return false;
		scratch->window_start = address;
		scratch->window_size = size;
		offset = 0;
	}
	*value = *(__u64 *)&scratch->window[offset & (STACK_WINDOW_SIZE - 8)];
	return address % 8 == 0;
}

/* The tag changes whenever copies of the process's rules may be stale: both terms only grow. */
static __always_inline __u64 rule_tag(__u32 pid, __u32 epoch)
{
	const struct wire_totals *shared = totals();
	return (__u64)pid << 32 | (__u32)(epoch + (shared ? shared->rule_withdrawals : 0));
}

/* A look-up in the hash map costs several times the rest of a step, hence the slot's copies. */
static __always_inline const struct unwind_rule *find_rule(struct scratch *scratch, __u64 address)
{
	struct recent_rule *recent =
		&scratch->recent_rules[address * 0x9e3779b97f4a7c15 >> (64 - RECENT_RULE_BITS)];
	if (recent->address == address && recent->tag == scratch->rule_tag)
		return &recent->rule;

	struct wire_rule_key key = { address, scratch->record.header.pid,
				     scratch->record.stack.epoch };
	const struct unwind_rule *rule = bpf_map_lookup_elem(&reel_rules, &key);
	if (!rule)
		return 0;
	*recent = (struct recent_rule){ address, scratch->rule_tag, *rule };
	return &recent->rule;
}

static long walk_frame(__u32 index, struct scratch **holder)
{
	struct scratch *scratch = *holder;
	struct wire_stack *stack = &scratch->record.stack;
	const struct unwind_rule *rule = find_rule(scratch, stack->registers.ip);
	if (!rule)
		return 1;

	__u64 *frames = (__u64 *)scratch->tail;
	frames[index % UNWIND_MAX_FRAMES] = stack->registers.ip;
	stack->frame_count = index + 1;
	stack->result = unwind_step(*rule, &stack->registers, read_stack_word, scratch);
	/* A return probe has put its trampoline in place of the true return address. */
	if (stack->registers.ip + 1 == scratch->trampoline)
		stack->registers.ip =
			swapped_return_address(entry_sp_of_returned(stack->registers.sp)) - 1;
	return stack->result != UNWIND_MORE;
}

/* How much of the stack lies above `sp`, as far as that can be told. */
static __always_inline __u64 stack_bytes_above(__u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 size = WIRE_MAX_STACK_BYTES;
	__u64 to_arguments = task->mm->start_stack - sp;
	__u64 to_thread_block = thread_pointer(task) - sp;
	if (to_arguments < size)
		size = to_arguments;
	return to_thread_block < size ? to_thread_block : size;
}

/* A page that was never touched reads as zeros here, and the pages above it are still needed. */
static long copy_stack_page(__u32 index, struct scratch **holder)
{
	struct scratch *scratch = *holder;
	struct wire_stack *stack = &scratch->record.stack;
	__u64 sp = stack->registers.sp;
	__u64 done = index ? (__u64)index * PAGE_SIZE - sp % PAGE_SIZE : 0;
	if (done >= scratch->record.header.stack_bytes)
		return 1;

	__u64 size = PAGE_SIZE - (sp + done) % PAGE_SIZE;
	__u64 place = (__u64)stack->frame_count * 8 + done;
	barrier_var(size);
	barrier_var(place);
	if (size > PAGE_SIZE || place > FRAMES_SIZE + WIRE_MAX_STACK_BYTES)
		return 1;
	bpf_probe_read_user(&scratch->tail[place], size, (const void *)(sp + done));
	return 0;
}

struct return_repair {
	struct scratch *scratch;
	struct return_instance *next;
};

/* Puts a return address that a probe has swapped back into the copy of the stack. */
static long repair_return_address(__u32 index, struct return_repair *repair)
{
	(void)index;
	struct scratch *scratch = repair->scratch;
	struct return_instance *probe = repair->next;
	if (!probe)
		return 1;
	repair->next = BPF_CORE_READ(probe, next);
	__u64 offset = BPF_CORE_READ(probe, stack) - scratch->record.stack.registers.sp;
	__u64 place = (__u64)scratch->record.stack.frame_count * 8 + offset;
	barrier_var(place);
	if (offset < WIRE_MAX_STACK_BYTES && place <= FRAMES_SIZE + WIRE_MAX_STACK_BYTES &&
	    *(__u64 *)&scratch->tail[place] == scratch->trampoline)
		BPF_CORE_READ_INTO((__u64 *)&scratch->tail[place], probe, orig_ret_vaddr);
	return 0;
}

static __always_inline bool send_scratch(void *context, struct scratch *scratch, bool urgent)
{
	const struct wire_stack *stack = &scratch->record.stack;
	__u64 tail = (__u64)stack->frame_count * 8 + scratch->record.header.stack_bytes;
	__u64 words = stack->python_count * 8;
	barrier_var(tail);
	barrier_var(words);
	if (tail > FRAMES_SIZE + WIRE_MAX_STACK_BYTES || words > sizeof(scratch->python.words))
		return false;
	if (words)
		bpf_probe_read_kernel(&scratch->tail[tail], words, scratch->python.words);
	return send_record(context, &scratch->record, sizeof(scratch->record) + tail + words,
			   urgent);
}

/* Stack bytes may fill only part of the buffer, so that no event is dropped for their sake. */
static __always_inline bool send_with_stack_bytes(void *context, struct scratch *scratch)
{
	struct wire_stack *stack = &scratch->record.stack;
	struct wire_totals *shared = totals();
	if (!shared || (__s64)(shared->stack_bytes_sent - shared->stack_bytes_received) >
			       (__s64)settings.stack_bytes_budget)
		return false;

	scratch->record.header.stack_bytes = stack_bytes_above(stack->registers.sp);
	bpf_loop(WIRE_MAX_STACK_BYTES / PAGE_SIZE + 1, copy_stack_page, &scratch, 0);
	struct return_repair repair = { scratch, innermost_return_probe() };
	bpf_loop(MAX_RETURN_PROBES, repair_return_address, &repair, 0);
	/* The stack of an allocation or a wait soon recurs, unlike a sample's, so it is urgent. */
	bool sent = send_scratch(context, scratch, scratch->record.header.source != WIRE_CPU);
	if (sent)
		__sync_fetch_and_add(&shared->stack_bytes_sent, scratch->record.header.stack_bytes);
	scratch->record.header.stack_bytes = 0;
	return sent;
}

/*
 * Sends a record whose header, body and stack.registers are filled in and whose other members are
 * zero, with the stack that the registers lead to.
 */
static __noinline bool send_with_user_stack(void *context, struct wire_stack_record *record)
{
	struct wire_process *process = bpf_map_lookup_elem(&reel_processes, &record->header.pid);
	struct scratch *scratch = process ? take_scratch() : 0;
	if (!scratch)
		return send_record(context, record, sizeof(*record), false);

	scratch->record = *record;
	scratch->record.stack.epoch = process->epoch;
	scratch->rule_tag = rule_tag(record->header.pid, scratch->record.stack.epoch);
	scratch->window_size = 0;
	scratch->trampoline = uprobe_page();
	take_python_stack(context, scratch);
	struct scratch *holder = scratch;
	bpf_loop(UNWIND_MAX_FRAMES, walk_frame, &holder, 0);

	struct wire_stack *stack = &scratch->record.stack;
	if (stack->result == UNWIND_MORE && stack->frame_count == UNWIND_MAX_FRAMES)
		stack->result = UNWIND_CUT;
	bool sent = (stack->result == UNWIND_MORE && send_with_stack_bytes(context, scratch)) ||
		    send_scratch(context, scratch, false);
	release_scratch(scratch);
	return sent;
}
