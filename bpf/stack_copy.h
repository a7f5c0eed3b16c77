/*
 * Copies the memory in which the recorder is to finish a walk.
 *
 * That is the rest of the present stack, and any other that the walk may come to: the stack that a
 * signal handler on an alternate stack has interrupted, and in Go the goroutine's or the thread's.
 */
#pragma once

#include "bpf/loops.h"
#include "bpf/uprobe_detours.h"
#include "common/unwind/goroutine.h"

/* libbpf ignores the suffix, and relocates this as a part of struct task_struct. */
struct task_struct___signals {
	unsigned long sas_ss_sp;
	unsigned long sas_ss_size;
} RELOCATED;

/* One read costs as much as copying a kilobyte, so the stack is read in windows. */
static __always_inline bool read_stack_word(void *stack, __u64 address, __u64 *value)
{
	struct scratch *scratch = stack;
	__u64 offset = address - scratch->window_start;
	if (address % 8)
		return false;
	if (offset >= scratch->window_size) {
		/* The next page may be absent, which would fail the whole read. */
		__u64 size = SMALLEST_PAGE - address % SMALLEST_PAGE;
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
	return true;
}

static __always_inline bool read_user_word(void *nothing, __u64 address, __u64 *value)
{
	(void)nothing;
	return bpf_probe_read_user(value, sizeof(*value), (const void *)address) == 0;
}

static __always_inline __u64 user_word(__u64 address)
{
	__u64 value;
	read_user_word(0, address, &value);
	return value;
}

/* The current `g` is in a register, or else in a thread-local variable. */
static long try_thread_word(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	__u64 place = go_thread_word(thread_pointer(current_task()), index - 1ULL);
	__u64 word = index ? go_member(place, 0, read_stack_word, scratch)
			   : unwind_current_g(&scratch->copy.thread);
	scratch->go_machine = go_machine_of(word, read_user_word, 0);
	return scratch->go_machine != 0;
}
DEFINE_LOOP(try_thread_words, 1 + GO_THREAD_WORDS, try_thread_word)

static long try_machine_word(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	scratch->copy.thread.goroutine =
		go_goroutine_at(scratch->go_machine, index, read_user_word, 0);
	return scratch->copy.thread.goroutine != 0;
}
DEFINE_LOOP(try_machine_words, GO_MACHINE_WORDS, try_machine_word)

static __always_inline void find_goroutine(struct scratch *scratch)
{
	struct loop loop = { .scratch = scratch };
	scratch->copy.thread.goroutine = 0;
	try_thread_words(&loop);
	if (scratch->go_machine)
		try_machine_words(&loop);
}

static __always_inline bool piece_holds(struct wire_piece piece, __u64 address)
{
	return address - piece.address < piece.size;
}

static __always_inline struct wire_piece alternate_stack(void)
{
	struct task_struct___signals *task = (void *)current_task();
	return (struct wire_piece){ KERNEL_FIELD(task, sas_ss_sp),
				    KERNEL_FIELD(task, sas_ss_size) };
}

static __always_inline struct wire_piece stack_of_go(__u64 goroutine)
{
	__u64 start = goroutine ? user_word(goroutine + GOROUTINE_STACK_START) : 0;
	return (struct wire_piece){ start,
				    start ? user_word(goroutine + GOROUTINE_STACK_END) - start
					  : 0 };
}

static __always_inline __u64 size_within(struct wire_piece stack, __u64 sp, __u64 size)
{
	__u64 rest = stack.address + stack.size - sp;
	return piece_holds(stack, sp) && rest < size ? rest : size;
}

/* How much of the stack lies above `sp`, as far as that can be told. */
static __always_inline __u64 stack_bytes_above(const struct scratch *scratch, __u64 sp)
{
	struct task_struct *task = current_task();
	__u64 size = WIRE_MAX_STACK_BYTES;
	__u64 to_arguments = KERNEL_FIELD(task, mm, start_stack) - sp;
	__u64 to_thread_block = thread_pointer(task) - sp;
	if (to_arguments < size)
		size = to_arguments;
	if (to_thread_block < size)
		size = to_thread_block;
	/* Go only estimates the end of a stack that the C library has made. */
	if (size == WIRE_MAX_STACK_BYTES && scratch->go_machine)
		size = size_within(stack_of_go(user_word(scratch->go_machine)), sp, size);
	size = size_within(stack_of_go(scratch->copy.thread.goroutine), sp, size);
	return size_within(alternate_stack(), sp, size);
}

/* A page that was never touched reads as zeros here, and the pages above it are still needed. */
static long copy_stack_page(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	__u64 start = scratch->piece.address;
	__u64 done = index ? (__u64)index * SMALLEST_PAGE - start % SMALLEST_PAGE : 0;
	if (done >= scratch->piece.size)
		return 1;

	__u64 size = SMALLEST_PAGE - (start + done) % SMALLEST_PAGE;
	if (size > scratch->piece.size - done)
		size = scratch->piece.size - done;
	__u64 place = scratch_tail_size(scratch) + done;
	barrier_var(size);
	barrier_var(place);
	if (size > SMALLEST_PAGE || place > MAX_TAIL_SIZE)
		return 1;
	bpf_probe_read_user(&scratch->tail[place], size, (const void *)(start + done));
	return 0;
}
DEFINE_LOOP(copy_stack_pages, WIRE_MAX_COPY_SIZE / SMALLEST_PAGE + 2, copy_stack_page)

/* Puts a return address that a probe has swapped back into the copy of the stack. */
static long repair_return_address(__u32 index, struct loop *loop)
{
	(void)index;
	struct scratch *scratch = loop->scratch;
	struct return_instance *probe = scratch->next_return;
	if (!probe)
		return 1;
	scratch->next_return = BPF_CORE_READ(probe, next);
	__u64 offset = BPF_CORE_READ(probe, stack) - scratch->piece.address;
	__u64 place = scratch_tail_size(scratch) + offset;
	barrier_var(place);
	if (offset < scratch->piece.size && place <= MAX_TAIL_SIZE &&
	    *(__u64 *)&scratch->tail[place] == scratch->trampoline)
		BPF_CORE_READ_INTO((__u64 *)&scratch->tail[place], probe, orig_ret_vaddr);
	return 0;
}
DEFINE_LOOP(repair_return_addresses, MAX_RETURN_PROBES, repair_return_address)

static long copy_piece(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	__u64 number = index;
	barrier_var(number);
	if (number >= WIRE_PIECES)
		return 1;
	struct wire_piece *piece = &scratch->copy.pieces[number];
	__u64 room = WIRE_MAX_COPY_SIZE - scratch->record.header.stack_bytes;
	piece->size = (piece->size < room ? piece->size : room) & -8ULL;
	if (!piece->size)
		return 0;
	scratch->piece = *piece;
	scratch->next_return = innermost_return_probe();
	copy_stack_pages(loop);
	repair_return_addresses(loop);
	scratch->record.header.stack_bytes += piece->size;
	return 0;
}
DEFINE_LOOP(copy_pieces, WIRE_PIECES, copy_piece)

/* The kernel's frame for a signal, with the processor's state, takes less than this. */
enum { MAX_SIGNAL_FRAME_SIZE = 16 << 10 };

/* A ucontext tells of the alternate stack, and the outermost one has a stack pointer outside it. */
static long try_signal_context(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	struct wire_piece stack = alternate_stack();
	__u64 context = scratch->piece.address + index * 8ULL;
	__u64 word;
	if (!piece_holds(stack, context))
		return 1;
	if (!read_stack_word(scratch, context + UCONTEXT_STACK_START, &word) ||
	    word != stack.address || user_word(context + UCONTEXT_STACK_SIZE) != stack.size)
		return 0;
	/* An earlier signal may have left a context further in, so the last one counts. */
	word = user_word(context + UCONTEXT_SP);
	if (!piece_holds(stack, word))
		scratch->interrupted_sp = word;
	return 0;
}
DEFINE_LOOP(try_signal_contexts, MAX_SIGNAL_FRAME_SIZE / 8, try_signal_context)

/* The stack pointer of the code that a handler on the alternate stack has interrupted, or 0. */
static __always_inline __u64 find_interrupted_sp(struct scratch *scratch, __u64 sp)
{
	struct wire_piece stack = alternate_stack();
	if (!piece_holds(stack, sp))
		return 0;
	__u64 end = stack.address + stack.size;
	scratch->piece.address =
		(end - sp > MAX_SIGNAL_FRAME_SIZE ? end - MAX_SIGNAL_FRAME_SIZE : sp) & -8ULL;
	scratch->interrupted_sp = 0;
	struct loop loop = { .scratch = scratch };
	try_signal_contexts(&loop);
	return scratch->interrupted_sp;
}

/* C code that has called back into Go is on the thread's own stack, `g0`'s. */
static __always_inline struct wire_piece other_stack_of_go(const struct scratch *scratch, __u64 sp)
{
	/* Go reads the clock on the thread's stack, without saving the goroutine's place. */
	enum { MARGIN = 8 << 10 };

	__u64 goroutine = scratch->copy.thread.goroutine;
	struct wire_piece stack = stack_of_go(goroutine);
	if (piece_holds(stack, sp)) {
		__u64 saved = user_word(user_word(scratch->go_machine) + GOROUTINE_SAVED_SP);
		return (struct wire_piece){ saved, 0 };
	}
	__u64 saved = user_word(goroutine + GOROUTINE_SAVED_SP) - stack.address;
	if (saved >= stack.size)
		saved = stack.size - 8;
	return (struct wire_piece){ stack.address + saved, saved < MARGIN ? saved : MARGIN };
}

/* A piece comes in as a stack pointer, and how many bytes below that it is to start. */
static long extend_piece(__u32 index, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;
	__u64 number = index;
	barrier_var(number);
	if (number >= WIRE_PIECES)
		return 1;
	struct wire_piece *piece = &scratch->copy.pieces[number];
	__u64 sp = piece->address;
	if (!sp) {
		piece->size = 0;
		return 0;
	}
	piece->address = (sp - piece->size) & -8ULL;
	piece->size = sp + stack_bytes_above(scratch, sp) - piece->address;
	return 0;
}
DEFINE_LOOP(extend_pieces, WIRE_PIECES, extend_piece)

/* Puts a struct wire_stack_copy and its bytes after the record's frames. */
static __noinline void copy_stacks(struct scratch *scratch)
{
	/* The frames that were walked may have saved registers that an exact step will need. */
	enum { MAX_WALKED_BYTES = 4 << 10 };

	struct wire_stack_copy *copy = &scratch->copy;
	struct loop loop = { .scratch = scratch };
	__u64 sp = scratch->record.stack.registers.sp;
	__u64 walked = sp - copy->thread.registers[UNWIND_BASE_SP];
	__u64 interrupted = find_interrupted_sp(scratch, sp);
	find_goroutine(scratch);
	__u64 goroutine = copy->thread.goroutine;
	copy->pieces[0] = (struct wire_piece){ 0 };
	copy->pieces[1] = (struct wire_piece){ sp, (walked <= MAX_WALKED_BYTES ? walked : 0) +
							   UNWIND_RED_ZONE };
	copy->pieces[2] = (struct wire_piece){ interrupted, UNWIND_RED_ZONE };
	copy->pieces[3] = goroutine ? other_stack_of_go(scratch, interrupted ?: sp)
				    : (struct wire_piece){ 0 };
	extend_pieces(&loop);
	copy->pieces[0] = (struct wire_piece){ goroutine, goroutine ? GOROUTINE_KNOWN_SIZE : 0 };

	__u64 place = scratch_tail_size(scratch);
	scratch->record.header.stack_bytes = sizeof(*copy);
	copy_pieces(&loop);
	barrier_var(place);
	if (place <= MAX_TAIL_SIZE)
		bpf_probe_read_kernel(&scratch->tail[place], sizeof(*copy), copy);
}
