/* Defines a source's programs for uprobes, and gives them the cookie of the probe that fired. */
#pragma once

#include "bpf/shared.h"

/*
 * Where the kernel has no cookies, each probe has a tiny program of the recorder's making, which
 * leaves its cookie here and jumps through NAME_target. No such kernel preempts a uprobe's program.
 */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} left_cookie SEC(".maps");

/*
 * From Linux 6.13 on, a program may get one stack for each CPU in place of its thread's. A uprobe's
 * program can be preempted by another run of itself, which then overwrites that stack. A program
 * with a tail call gets no such stack, even if the verifier drops the call as dead, as it does
 * this.
 */
static __always_inline void keep_thread_stack(struct pt_regs *context)
{
	if (!LEGACY && !settings.scratch_slots)
		bpf_tail_call(context, 0, 0);
}

/* A program can be attached in only one way: NAME is for perf events, NAME_link for links. */
#define UPROBE_PROGRAMS(name, action)                                                              \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);                                             \
		__uint(max_entries, 1);                                                            \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name##_target SEC(".maps");                                                              \
	PROGRAM("uprobe", name, struct pt_regs *context, (keep_thread_stack(context), action))     \
	PROGRAM("uprobe", name##_link, struct pt_regs *context,                                    \
		(keep_thread_stack(context), action))

static __always_inline __u64 probe_cookie(struct pt_regs *context)
{
	if (!LEGACY || bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_attach_cookie))
		return bpf_get_attach_cookie(context);
	__u32 zero = 0;
	const __u64 *cookie = bpf_map_lookup_elem(&left_cookie, &zero);
	return cookie ? *cookie : 0;
}
