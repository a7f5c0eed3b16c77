/*
 * Turns probes on an allocator's entries and exits into one record for each outermost call.
 *
 * An exit is matched to its entry by the stack pointer, so it does not matter which function's exit
 * ends a chain of tail calls, and a call that is left by a jump confuses no later one.
 */
#include "bpf/generations.h"
#include "bpf/heap_costs.h"
#include "bpf/heap_sampled.h"
#include "bpf/heap_segments.h"
#include "bpf/sampling.h"
#include "bpf/uprobe_programs.h"
#include "bpf/user_stack.h"

enum {
	OPEN_CALLS = 4,
	/* An allocator's frames are small, so a call further down is on another fiber. */
	NESTING_DISTANCE = 16 << 10,
	MREMAP_DONTUNMAP = 4,
	STRING_PIECE_SIZE = 128 << 10,
	MAX_STRING_SIZE = 16 << 20,
};

/* Where a probed function was entered. */
struct entry {
	__u64 sp; /* 0 if this is not in use */
	__u64 return_address; /* 0 if a plain function was entered outside any other */
	__u64 probe;
	__u64 code_start; /* of the module that it is running in */
	__u64 code_size;
};

struct call {
	struct entry entry;
	__u64 number; /* among its thread's calls */
	__u64 time; /* 0 unless it may release something */
	__u64 size;
	__u64 first_argument;
	__u64 old_block; /* the block that the call releases if it succeeds, or 0 */
	__u64 old_size; /* of a mapping; for xallocx, the extra bytes that it may add */
	__u8 role;
	bool nested; /* the allocator called itself */
	bool exits_unknown;
};

struct thread {
	__u64 generation;
	__u64 call_count;
	struct call calls[OPEN_CALLS];
	struct entry last_free;
	__u64 last_freed;
};

/* The key is the tid in the initial pid namespace. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u32);
	__type(value, struct thread);
} threads SEC(".maps");

static const struct thread new_thread;

/* How many calls ended without passing a probe. They also count as lost events. */
__u64 unseen_exits;

static __always_inline void count_unseen_exit(void)
{
	__sync_fetch_and_add(&unseen_exits, 1);
	count_loss(WIRE_HEAP, 1);
}

/* NULL if the probe is switched off, or is not one that may create the thread's state. */
static __always_inline struct thread *current_thread(union heap_cookie cookie)
{
	struct task_struct *task = current_task();
	if (!generation_counts(task, cookie.generation))
		return 0;

	__u32 tid = KERNEL_FIELD(task, pid);
	struct thread *thread = bpf_map_lookup_elem(&threads, &tid);
	if (thread && thread->generation == cookie.generation)
		return thread;
	if (!ROLE_ALLOCATES_OR_RELEASES(cookie.role))
		return 0;

	thread = bpf_map_update_elem(&threads, &tid, &new_thread, BPF_ANY) == 0
			 ? bpf_map_lookup_elem(&threads, &tid)
			 : 0;
	if (thread)
		thread->generation = cookie.generation;
	else
		count_loss(WIRE_HEAP, 1);
	return thread;
}

/* Whether the thread still keeps the call's return address, or a return probe's in its place. */
static __noinline bool still_running(const struct pt_regs *context, const struct entry *entry)
{
	__u64 address = find_return_address(context, entry->sp, entry->return_address);
	return address && (address == entry->return_address || address == uprobe_page());
}

/* Whether the function entered at `outer` called, or jumped to, the one entered at `inner`. */
static __always_inline bool is_inside(const struct pt_regs *context, const struct entry *inner,
				      const struct entry *outer)
{
	if (outer->sp - inner->sp >= NESTING_DISTANCE)
		return false;
	if (outer->sp == inner->sp ? outer->probe == inner->probe
				   : inner->return_address - outer->code_start >= outer->code_size)
		return false;
	return still_running(context, outer);
}

/* Whether an open call has made this one. With `block`, only a call that was given it counts. */
static __always_inline bool is_nested(const struct pt_regs *context, const struct thread *thread,
				      const struct entry *entry, __u64 block)
{
	for (int index = 0; index < OPEN_CALLS; index++) {
		const struct call *call = &thread->calls[index];
		if ((!block || call->first_argument == block) &&
		    is_inside(context, entry, &call->entry))
			return true;
	}
	return false;
}

static __always_inline void enter_free(struct pt_regs *context, struct thread *thread,
				       const struct entry *entry)
{
	/* realloc and operator delete often end in free, which must not count again. */
	__u64 block = FIRST_ARGUMENT(context);
	if (is_nested(context, thread, entry, block) ||
	    (block == thread->last_freed && is_inside(context, entry, &thread->last_free)))
		return;
	thread->last_free = *entry;
	thread->last_freed = entry->return_address ? block : 0;
	if (!unfollow_block(block))
		return;

	struct heap_record record = { .body.released = block };
	fill_header(&record.header, WIRE_HEAP,
		    HEAP_RECORD_BLOCK | HEAP_FREE << HEAP_RECORD_ROLE_SHIFT);
	record.body.released_time = record.header.time;
	if (!send_record(context, &record, sizeof(record), false))
		count_loss(WIRE_HEAP, 1);
}

/* An overflow makes the call fail, which must not look like a request for no bytes. */
static __always_inline __u64 array_size(__u64 count, __u64 size)
{
	return count && size ? (count * size ?: 1) : 0;
}

static __always_inline void read_arguments(const struct pt_regs *context, struct call *call,
					   bool takes_heap)
{
	__u64 first = FIRST_ARGUMENT(context);
	__u64 second = SECOND_ARGUMENT(context);
	__u64 third = THIRD_ARGUMENT(context);
	__u64 fourth = FOURTH_ARGUMENT(context);
	/* Without these, clang picks between two context pointers, which the verifier rejects. */
	barrier_var(first);
	barrier_var(second);
	barrier_var(third);
	barrier_var(fourth);
	if (takes_heap) {
		first = second;
		second = third;
		third = fourth;
	}
	call->first_argument = first;
	call->old_block = 0;
	call->old_size = second;
	switch (call->role) {
	case HEAP_MALLOC:
	case HEAP_VALLOC:
	case HEAP_NEW:
		call->size = first;
		break;
	case HEAP_CALLOC:
		call->size = array_size(first, second);
		break;
	case HEAP_MEMALIGN:
	case HEAP_MMAP:
		call->size = second;
		break;
	case HEAP_REALLOC:
	case HEAP_MUNMAP:
		call->old_block = first;
		call->size = second;
		break;
	case HEAP_REALLOCARRAY:
		call->old_block = first;
		call->size = array_size(second, third);
		break;
	case HEAP_XALLOCX:
		call->old_block = first;
		call->size = second;
		call->old_size = third;
		break;
	case HEAP_MREMAP:
		call->old_block = second && !(fourth & MREMAP_DONTUNMAP) ? first : 0;
		call->size = third;
		break;
	case HEAP_STRDUP:
	case HEAP_SHMAT: /* the size is looked up at the exit */
		break;
	case HEAP_SHMDT:
		call->old_size = unfollow_segment(first);
		call->old_block = call->old_size ? first : 0;
		break;
	default: /* HEAP_POSIX_MEMALIGN */
		call->size = third;
		break;
	}
}

static __always_inline bool resizes_block(const struct call *call)
{
	return !ROLE_IS_FOR_MAPPINGS(call->role) && call->old_block;
}

/* The slot of the call with this stack pointer, else a free one, else the oldest. */
static __always_inline struct call *slot_for(struct thread *thread, __u64 sp)
{
	struct call *slot = &thread->calls[0];
	for (int index = 0; index < OPEN_CALLS; index++) {
		struct call *call = &thread->calls[index];
		if (call->entry.sp == sp)
			return call;
		if (slot->entry.sp && (!call->entry.sp || call->number < slot->number))
			slot = call;
	}
	return slot;
}

static __always_inline void enter_call(struct pt_regs *context, struct thread *thread,
				       const struct entry *entry, union heap_cookie cookie)
{
	bool nested = is_nested(context, thread, entry, 0);
	struct call *call = slot_for(thread, entry->sp);
	if (call->entry.sp == entry->sp && is_inside(context, entry, &call->entry)) {
		call->entry.code_start = entry->code_start;
		call->entry.code_size = entry->code_size;
		return;
	}
	if (call->entry.sp && nested)
		return;
	if (call->entry.sp && !call->nested)
		count_unseen_exit();

	call->entry = *entry;
	call->role = cookie.role;
	call->nested = nested;
	call->exits_unknown = cookie.exits_unknown;
	call->number = thread->call_count++;
	read_arguments(context, call, cookie.takes_heap);
	call->time = call->old_block ? bpf_ktime_get_ns() : 0;
	if (resizes_block(call) && !nested && !unfollow_block(call->old_block))
		call->old_block = 0;
}

/* Starts a new epoch if code was unmapped, since another library may get its addresses. */
static __always_inline void notice_unloading(void)
{
	struct task_struct *task = current_task();
	struct wire_process *process = traced_process(task);
	if (!process)
		return;
	__u64 pages = KERNEL_FIELD(task, mm, exec_vm);
	if (pages < process->code_pages)
		process->epoch++;
	process->code_pages = pages;
}

/* Reading the return address is the dearest part of an entry probe, and most do not need it. */
static __always_inline bool needs_caller(const struct thread *thread, union heap_cookie cookie,
					 __u64 first_argument)
{
	__u64 open = 0;
	for (int index = 0; index < OPEN_CALLS; index++)
		open |= thread->calls[index].entry.sp;
	return open || !cookie.is_plain ||
	       (cookie.role == HEAP_FREE && first_argument == thread->last_freed);
}

static __always_inline int on_entry(struct pt_regs *context)
{
	union heap_cookie cookie = { .bits = probe_cookie(context) };
	if (cookie.role == HEAP_LOADER) {
		notice_unloading();
		return 0;
	}
	if (cookie.role == HEAP_FREE && !FIRST_ARGUMENT(context))
		return 0;
	struct thread *thread = current_thread(cookie);
	if (!thread)
		return 0;

	if (cookie.role == HEAP_CATCH) {
		for (int index = 0; index < OPEN_CALLS; index++) {
			if (thread->calls[index].entry.sp <= STACK_POINTER(context))
				thread->calls[index].entry.sp = 0;
		}
		return 0;
	}

	__u64 page = INSTRUCTION_POINTER(context) >> HEAP_COOKIE_PAGE_SHIFT;
	struct entry entry = {
		.sp = STACK_POINTER(context),
		.probe = INSTRUCTION_POINTER(context),
		.code_start = (page - cookie.pages_below) << HEAP_COOKIE_PAGE_SHIFT,
		.code_size = (cookie.pages_below + cookie.pages_above + 1ULL)
			     << HEAP_COOKIE_PAGE_SHIFT,
	};
	if (needs_caller(thread, cookie, FIRST_ARGUMENT(context)))
		entry.return_address = probed_return_address(context, (union early_exit){ 0 });
	if (cookie.role == HEAP_FREE)
		enter_free(context, thread, &entry);
	else
		enter_call(context, thread, &entry, cookie);
	return 0;
}

/* Only the length of what is copied here is used, so all threads can share it. */
static char string_piece[STRING_PIECE_SIZE + 1];

/* The size with the NUL, or 0 if the string is too long or cannot be read. */
static __always_inline __u64 string_size(__u64 address)
{
	for (__u64 at = 0; at < MAX_STRING_SIZE; at += STRING_PIECE_SIZE) {
		/* A piece that fills the buffer has had its last byte replaced by a NUL. */
		long size = bpf_probe_read_user_str(string_piece, sizeof(string_piece),
						    (const void *)(address + at));
		if (size <= STRING_PIECE_SIZE)
			return size > 0 ? at + size : 0;
	}
	return 0;
}

static __always_inline void read_outcome(const struct call *call, __u64 result,
					 struct heap_body *body)
{
	bool released;
	body->allocated_size = call->size;
	if (call->role == HEAP_POSIX_MEMALIGN) {
		released = false;
		if ((int)result == 0)
			bpf_probe_read_user(&body->allocated, sizeof(body->allocated),
					    (const void *)call->first_argument);
	} else if (call->role == HEAP_XALLOCX) {
		released = result >= call->size;
		__u64 extra = result - call->size;
		body->allocated = released ? call->first_argument : 0;
		body->allocated_size += extra < call->old_size ? extra : call->old_size;
	} else if (call->role == HEAP_STRDUP) {
		released = false;
		body->allocated_size = result ? string_size(result) : 0;
		if (body->allocated_size)
			body->allocated = result;
		else if (result)
			count_loss(WIRE_HEAP, 1);
	} else if (call->role == HEAP_MUNMAP || call->role == HEAP_SHMDT) {
		released = (int)result == 0;
	} else if (call->role == HEAP_SHMAT && result != (__u64)-1) {
		released = false;
		body->allocated_size = follow_segment((int)call->first_argument, result);
		if (body->allocated_size)
			body->allocated = result;
		else
			count_loss(WIRE_HEAP, 1);
	} else if (ROLE_IS_FOR_MAPPINGS(call->role)) {
		released = result != (__u64)-1;
		body->allocated = released ? result : 0;
	} else {
		/* A realloc that fails keeps its block; one to no bytes frees it. */
		released = result || !call->size;
		body->allocated = result;
	}
	body->released = released ? call->old_block : 0;
	if (ROLE_IS_FOR_MAPPINGS(call->role))
		body->released_size = call->old_size;
	else
		body->replaces = call->first_argument;
	body->released_time = call->time;
}

/* Drops an allocation that sampling does not keep, and gives the kind of the record. */
static __always_inline enum heap_record_kind sample(const struct call *call, struct heap_body *body)
{
	if (ROLE_IS_FOR_MAPPINGS(call->role))
		return HEAP_RECORD_MAPPING;
	if (!settings.sample_interval)
		return HEAP_RECORD_BLOCK;
	if (resizes_block(call) && !body->released)
		follow_block(call->old_block);
	if (!is_sampled(body->allocated_size))
		body->allocated = 0;
	return !body->allocated || follow_block(body->allocated) ? HEAP_RECORD_BLOCK
								 : HEAP_RECORD_UNFOLLOWED_BLOCK;
}

/*
 * A plain function's entry does not read the return address. At its return probe, that is `ip`. If
 * it tail-called another allocator, whose exit probe fires first, the address is still swapped.
 */
static __always_inline __u64 return_address_of(const struct call *call, __u64 sp, __u64 ip,
					       union heap_cookie cookie)
{
	if (call->entry.return_address)
		return call->entry.return_address;
	return cookie.role == HEAP_RETURNED ? ip : swapped_return_address(sp);
}

static __always_inline int on_exit(struct pt_regs *context)
{
	union heap_cookie cookie = { .bits = probe_cookie(context) };
	/* Any other exit reads as a branch with nothing left to pop. */
	union early_exit way = { .bits = cookie.early_exit };
	if (cookie.role == HEAP_LAST_BRANCH && !early_exit_is_taken(context, way))
		return 0;
	struct thread *thread = current_thread(cookie);
	if (!thread)
		return 0;
	__u64 sp = early_exit_entry_sp(context, way);
	if (cookie.role == HEAP_RETURNED)
		sp = entry_sp_of_returned(sp);
	struct call *call = slot_for(thread, sp);
	if (call->entry.sp != sp)
		return 0;
	call->entry.sp = 0;
	if (call->nested)
		return 0;

	__u64 result = RESULT(context);
	__u64 first = FIRST_ARGUMENT(context);
	/* Without these, clang picks between two context pointers, which the verifier rejects. */
	barrier_var(result);
	barrier_var(first);
	if (cookie.role == HEAP_LAST_BRANCH)
		result = early_exit_result(context, way);
	struct wire_stack_record record = { 0 };
	struct heap_body *body = (struct heap_body *)record.body;
	read_outcome(call, cookie.role == HEAP_TAIL_CALL ? first : result, body);
	if (body->allocated == thread->last_freed)
		thread->last_freed = 0;
	enum heap_record_kind kind = sample(call, body);
	if (body->allocated || body->released) {
		fill_header(&record.header, WIRE_HEAP, kind | call->role << HEAP_RECORD_ROLE_SHIFT);
		caller_registers(context, sp,
				 return_address_of(call, sp, INSTRUCTION_POINTER(context), cookie),
				 &record.stack.registers);
		early_exit_restore(way, sp, &record.stack.registers);
		if (body->allocated
			    ? !send_with_user_stack(context, &record)
			    : !send_record(context, &record, sizeof(struct heap_record), false))
			count_loss(WIRE_HEAP, (body->allocated != 0) + (body->released != 0));
	}
	return 0;
}

UPROBE_PROGRAMS(heap_entry, (count_hit(context), on_entry(context), end_hit()))
UPROBE_PROGRAMS(heap_exit, (count_hit(context), on_exit(context), end_hit()))

static __always_inline void forget_thread(__u32 tid)
{
	struct thread *thread = bpf_map_lookup_elem(&threads, &tid);
	if (!thread)
		return;
	for (int index = 0; index < OPEN_CALLS; index++) {
		const struct call *call = &thread->calls[index];
		if (call->entry.sp && call->exits_unknown && !call->nested)
			count_unseen_exit();
	}
	bpf_map_delete_elem(&threads, &tid);
}

SEC("tp_btf/sched_process_exit")
int heap_thread_exit(const __u64 *arguments)
{
	forget_thread(((struct task_struct *)arguments[0])->pid);
	return 0;
}

/* The second argument is the tid that the thread had before. */
SEC("tp_btf/sched_process_exec")
int heap_thread_exec(const __u64 *arguments)
{
	forget_thread(arguments[1]);
	return 0;
}
