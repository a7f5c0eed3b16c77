/*
 * Walks the current thread's user stack with the rules that the recorder has supplied so far.
 *
 * At the first address without a rule, the rest of the stack's bytes go along with the record. The
 * recorder finishes that walk and supplies the rules that it needed. It also takes over where a
 * step has to be exact.
 */
#pragma once

#include "bpf/python_stack.h"
#include "bpf/rules_map.h"
#include "bpf/send.h"
#include "bpf/stack_copy.h"

/* The tag changes whenever copies of the process's rules may be stale: both terms only grow. */
static __always_inline __u64 rule_tag(__u32 pid, __u32 epoch)
{
	const struct wire_totals *shared = totals();
	return (__u64)pid << 32 | (__u32)(epoch + (shared ? shared->rule_withdrawals : 0));
}

/* The look-ups in the maps cost many times the rest of a step, hence the slot's copies. */
static __always_inline const struct unwind_rule *find_rule(struct scratch *scratch, __u64 address)
{
	struct recent_rule *recent =
		&scratch->recent_rules[address * 0x9e3779b97f4a7c15 >> (64 - RECENT_RULE_BITS)];
	if (recent->address == address && recent->tag == scratch->rule_tag)
		return &recent->rule;

	struct wire_rule_key key = { address, scratch->record.header.pid,
				     scratch->record.stack.epoch };
	scratch->code_key = (struct wire_code_key){ WIRE_CODE_KEY_BITS, 0, key.pid, key.epoch,
						    bpf_cpu_to_be64(address) };
	const struct wire_code *code = bpf_map_lookup_elem(&reel_code, &scratch->code_key);
	if (code)
		key = (struct wire_rule_key){ address + code->shift, WIRE_IN_BINARY, code->binary };
	const struct unwind_rule *rule = bpf_map_lookup_elem(&reel_rules, &key);
	if (!rule)
		return 0;
	*recent = (struct recent_rule){ address, scratch->rule_tag, *rule };
	return &recent->rule;
}

/* It is apart and reads by the word, since all functions on a path share 512 bytes of stack. */
static __noinline enum unwind_result take_rare_step(struct scratch *scratch,
						    const struct unwind_rule *found)
{
	struct unwind_rule rule = *found;
	if (rule.kind < UNWIND_SIGNAL)
		return UNWIND_CUT;
	return unwind_step_in_thread(rule, &scratch->record.stack.registers, &scratch->copy.thread,
				     read_user_word, 0);
}

static long walk_frame(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	struct wire_stack *stack = &scratch->record.stack;
	const struct unwind_rule *found = find_rule(scratch, stack->registers.ip);
	if (!found)
		return 1;
	struct unwind_rule rule = *found;
	if (unwind_needs_exact_step(rule, &stack->registers))
		return 1;

	__u64 *frames = (__u64 *)scratch->tail;
	frames[index % UNWIND_MAX_FRAMES] = unwind_listed_address(stack->registers.ip, rule);
	stack->frame_count = index + 1;
	if (rule.kind == UNWIND_GO_SYSTEM)
		find_goroutine(scratch);
	stack->result = rule.kind < UNWIND_SIGNAL
				? unwind_step(rule, &stack->registers, read_stack_word, scratch)
				: take_rare_step(scratch, found);
	/* A return probe has put its trampoline in place of the true return address. */
	if (stack->registers.ip + 1 == scratch->trampoline)
		stack->registers.ip =
			swapped_return_address(entry_sp_of_returned(stack->registers.sp)) - 1;
	return stack->result != UNWIND_MORE;
}
DEFINE_LOOP(walk_frames, UNWIND_MAX_FRAMES, walk_frame)

static __always_inline bool send_scratch(void *context, struct scratch *scratch, bool urgent)
{
	const struct wire_stack *stack = &scratch->record.stack;
	__u64 tail = scratch_tail_size(scratch);
	__u64 words = stack->python_count * 8;
	barrier_var(tail);
	barrier_var(words);
	if (tail > MAX_TAIL_SIZE || words > sizeof(scratch->python.words))
		return false;
	if (words)
		bpf_probe_read_kernel(&scratch->tail[tail], words, scratch->python.words);
	return send_record(context, &scratch->record, sizeof(scratch->record) + tail + words,
			   urgent);
}

/* Stack bytes may fill only part of the buffer, so that no event is dropped for their sake. */
static __always_inline bool send_with_stack_bytes(void *context, struct scratch *scratch)
{
	struct wire_totals *shared = totals();
	if (!shared || (__s64)(shared->stack_bytes_sent - shared->stack_bytes_received) >
			       (__s64)settings.stack_bytes_budget)
		return false;

	copy_stacks(scratch);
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
	read_user_registers(&scratch->copy.thread, (struct pt_regs *)scratch->window);
	struct loop loop = { .scratch = scratch };
	walk_frames(&loop);

	struct wire_stack *stack = &scratch->record.stack;
	if (stack->result == UNWIND_MORE && stack->frame_count == UNWIND_MAX_FRAMES)
		stack->result = UNWIND_CUT;
	bool sent = (stack->result == UNWIND_MORE && send_with_stack_bytes(context, scratch)) ||
		    send_scratch(context, scratch, false);
	release_scratch(scratch);
	return sent;
}
