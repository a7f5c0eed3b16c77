/*
 * What the BPF programs and the recorder exchange: records, and the keys and values of shared maps.
 *
 * None of this reaches a trace. Pids and tids are those of the recorder's namespace, and times are
 * the kernel's monotonic clock.
 */
#pragma once

#include "common/unwind/step.h"

/* The source that a record comes from. Its struct source_type names the same value as `wire`. */
enum wire_source { WIRE_HEAP, WIRE_KMEM, WIRE_CPU, WIRE_COUNTERS, WIRE_OFF_CPU, WIRE_SOURCE_COUNT };

enum { WIRE_NAME_SIZE = 16, WIRE_MAX_STACK_BYTES = 32 << 10, WIRE_MAX_PROCESSES = 16384 };

/* Read-only for the programs, so that the verifier drops what is not in use. */
struct wire_settings {
	__u64 sample_interval; /* 0 keeps every allocation */
	__u32 ring_size; /* 0 selects the perf buffers */
	__u32 stack_bytes_budget; /* how many stack bytes may wait in the buffer */
	__u32 scratch_slots;
	__u32 pid_namespace; /* the inode of the recorder's namespace, or 0 if the initial one */
	__u64 cgroup; /* the id of the cgroup whose processes are traced, or 0 */
	__u32 recorder_pid;
	__u32 all_processes; /* all but the recorder are traced */
	__u64 page_size;
	__u64 code_address_mask; /* the bits of a return address that are no part of a signature */
	__u32 slots_of_cpu; /* in the legacy build, its share of the scratch slots */
	__u32 guards_ring; /* kernel functions are probed, and records go through the ring */
};

/* Every record starts with this. */
struct wire_header {
	__u64 time;
	__u32 pid;
	__u32 tid;
	char thread_name[WIRE_NAME_SIZE];
	__u8 source;
	__u8 kind; /* the source's own */
	__u16 by_other; /* the task is not traced, so the event gets no thread */
	__u32 stack_bytes; /* how many follow the frames of a user stack */
};

enum { WIRE_BODY_SIZE = 40 };

/*
 * A record with a user stack: a header, the source's body, this, the frames as
 * unwind_listed_address gives them, a wire_stack_copy if the recorder is to finish the walk and
 * there was room, and the words of its Python frames.
 */
struct wire_stack {
	__u32 epoch;
	__u16 frame_count;
	__u8 result; /* enum unwind_result: UNWIND_MORE if the recorder is to finish the walk */
	__u8 python_cut;
	__u64 python_count;
	struct unwind_registers registers; /* of the first frame that is not listed */
};

struct wire_stack_record {
	struct wire_header header;
	__u64 body[WIRE_BODY_SIZE / 8];
	struct wire_stack stack;
};

/* No stack's piece reaches more than WIRE_MAX_STACK_BYTES above its stack pointer. */
enum { WIRE_PIECES = 4, WIRE_MAX_COPY_SIZE = WIRE_MAX_STACK_BYTES + (8 << 10) };

/* The bytes of the pieces follow it, in their order. Its size with those is the header's to give.
 */
struct wire_stack_copy {
	struct unwind_thread thread;
	struct wire_piece {
		__u64 address;
		__u64 size;
	} pieces[WIRE_PIECES];
};

/*
 * The key of a trie that says which binary lies at an address of a process, for one epoch. A
 * process enters a new epoch when it execs or unloads a library, which puts all that was known of
 * its code out of the programs' reach at once.
 */
struct wire_code_key {
	__u32 matched_bits; /* of the members that follow */
	__u32 zero;
	__u32 pid;
	__u32 epoch;
	__be64 address;
};

enum { WIRE_CODE_KEY_BITS = 8 * (sizeof(struct wire_code_key) - sizeof(__u32)) };

struct wire_code {
	__u64 shift; /* what to add to an address to get the binary's own */
	__u64 binary; /* its serial number */
};

/*
 * A binary's rule is for an address of its own, and holds in every process and for ever. Any other,
 * as of a JIT's code or a patch, holds for one address in one process, for one epoch.
 */
struct wire_rule_key {
	__u64 address;
	__u32 pid; /* or WIRE_IN_BINARY */
	__u32 epoch; /* or the binary's serial number */
};

#define WIRE_IN_BINARY 0xffffffffU

enum wire_main_thread { MAIN_THREAD_RUNS, MAIN_THREAD_LEFT_EARLY, MAIN_THREAD_ENDED_WITH_ALL };

/* The value of the map of traced processes, whose key is the pid. */
struct wire_process {
	__u64 code_pages; /* its executable pages, at the dynamic loader's last report */
	__u64 entered_at; /* when it came into the traced cgroup from outside, or 0 */
	__u32 epoch;
	__u32 exit_status;
	__u8 main_thread; /* enum wire_main_thread */
	__u8 exited;
};

/* One instance, mapped into the recorder. */
struct wire_totals {
	struct wire_loss {
		__u64 count;
		__u64 last_time;
	} losses[WIRE_SOURCE_COUNT];
	__u64 overflowed; /* some record has found no room in the buffer */
	__u64 stack_bytes_sent;
	__u64 stack_bytes_received;
	__u64 rule_withdrawals; /* advances after rules have left the map, to void their copies */
	__u64 any_unlisted; /* a process has found no room in the map of traced ones */
	__u64 any_entered; /* a process has entered the traced cgroup since the last look */
	__u64 any_python; /* the map of processes that run Python has had an entry */
	__u64 rules_flushed_at; /* when the recorder last emptied the map of rules, or 0 */
};
