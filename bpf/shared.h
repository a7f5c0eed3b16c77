/*
 * What every BPF object has: the settings, and the maps that all of them share.
 *
 * The lifecycle object creates these maps, and the recorder hands them to the others by name. Sizes
 * that are absent here are set by the recorder.
 */
#pragma once

#include "bpf/python_wire.h"
#include "bpf/registers.h"
#include "bpf/wire.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct wire_settings settings;

/* Defines a program that only hands its parameter on. */
#define PROGRAM(section, name, parameter, action)                                                  \
	SEC(section) int name(parameter)                                                           \
	{                                                                                          \
		return action;                                                                     \
	}

enum { STACK_WINDOW_SIZE = 1024, RECENT_RULE_BITS = 10 };
enum { MAX_TAIL_SIZE = UNWIND_MAX_FRAMES * 8 + WIRE_MAX_COPY_SIZE };

/* A scratch slot's copy of a rule from `reel_rules`. */
struct recent_rule {
	__u64 address;
	__u64 tag; /* the copy is valid while this equals the slot's `rule_tag` */
	struct unwind_rule rule;
};

struct python_scratch {
	struct python_layout layout;
	struct python_thread_search threads;
	struct python_walk walk;
	__u64 table_size;
	struct python_line_search search;
	struct python_place_record record;
	__u64 words[PYTHON_MAX_FRAMES];
	__u8 view[PYTHON_VIEW_SIZE + sizeof(__u64)];
};

/* Where a record with a stack is put together. */
struct scratch {
	__u32 busy;
	/* Only the legacy build keeps these two. */
	__u32 number; /* of the slot */
	__u64 kernel_stacks_sent;
	__u64 trampoline; /* the address of the return probes' trampoline, or 0 */
	__u64 rule_tag;
	struct wire_code_key code_key; /* it is here for want of room on the stack */
	struct recent_rule recent_rules[1 << RECENT_RULE_BITS];
	__u64 window_start;
	__u64 window_size;
	__u8 window[STACK_WINDOW_SIZE];
	struct python_scratch python;
	struct wire_stack_copy copy;
	/* The loops of stack_copy.h keep these here, where the verifier does not follow them. */
	struct wire_piece piece;
	__u64 go_machine;
	__u64 interrupted_sp;
	struct return_instance *next_return;
	struct wire_stack_record record;
	/* A page more than is ever used, since the verifier adds up the bounds of a copy. */
	__u8 tail[MAX_TAIL_SIZE + PYTHON_MAX_FRAMES * 8 + SMALLEST_PAGE];
};

_Static_assert(__builtin_offsetof(struct scratch, tail) ==
		       __builtin_offsetof(struct scratch, record) +
			       sizeof(struct wire_stack_record),
	       "a record and its tail are sent as one piece");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} reel_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} reel_senders SEC(".maps"), reel_listers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} reel_perf SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wire_totals);
} reel_totals SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WIRE_MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct wire_process);
} reel_processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct scratch);
} reel_scratch SEC(".maps");

static __always_inline struct wire_totals *totals(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&reel_totals, &zero);
}
