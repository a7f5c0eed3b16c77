#include "recorder/agent/engine/walk.h"

#include <errno.h>

#include "common/units.h"
#include "common/unwind/rules.h"
#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/writer.h"

#define MAX_THREAD_STACK (64 * MIB)

void walk_forget_frames(struct walk *walk)
{
	walk->reusable = 0;
	if (walk->has_shortcuts)
		shortcuts_clear(&walk->shortcuts);
	walk->has_shortcuts = false;
}

static void start_afresh(struct walk *walk)
{
	walk->seed += 0x9e3779b97f4a7c15;
	walk->sent = 0;
	walk_forget_frames(walk);
}

void walk_use_slots(struct walk *walk, uint32_t count)
{
	walk->slot_mask = count - 1;
	start_afresh(walk);
}

void walk_use_code_version(struct walk *walk, uint64_t version)
{
	if (walk->version != version)
		start_afresh(walk);
	walk->version = version;
}

/*
 * The kernel copies the new signal mask in before it rejects the invalid request, so the error is
 * EINVAL if the page is readable and EFAULT if it is not.
 */
bool page_is_readable(uint64_t page)
{
	/* pthread_create makes this system call, so a filter is known to allow it only then. */
	if (!page || (session.confined && !session_has_started_threads()))
		return false;
	return SYSTEM_CALL(rt_sigprocmask, -1, page, 0, sizeof(uint64_t)) == -EINVAL;
}

/* Whether `sp` is on the thread's own stack, rather than a fiber's or a signal handler's. */
static bool extend_own_stack(struct thread *thread, uint64_t sp)
{
	uint64_t page = sp & -MACHINE_SMALLEST_PAGE;
	uint64_t main_top = session.host.main_stack_top;
	if (main_top - sp < session.main_stack_size) {
		thread->stack_low = page;
		thread->stack_high = main_top;
		return true;
	}
	/* The C library keeps what the thread pointer points at just above the stack. */
	uint64_t top = read_thread_pointer();
	if (thread->stack_high == main_top ||
	    (thread->tid == session.pid && thread->stack_high != top) ||
	    top - sp > MAX_THREAD_STACK || sp < thread->stack_floor)
		return false;
	uint64_t known = thread->stack_high ? thread->stack_low : top;
	for (uint64_t at = page + MACHINE_SMALLEST_PAGE; at < known; at += MACHINE_SMALLEST_PAGE) {
		if (!page_is_readable(at)) {
			thread->stack_floor = at;
			return false;
		}
	}
	thread->stack_low = page;
	thread->stack_high = top;
	return true;
}

/* A range that is known to be readable: wrong CFI or a guess must not make the target crash. */
struct window {
	uint64_t start;
	uint64_t size;
	const struct thread *thread;
};

static NEVER_INLINE struct window find_window(const struct thread *thread, uint64_t address)
{
	if (address - thread->stack_low < thread->stack_high - thread->stack_low)
		return (struct window){ thread->stack_low, thread->stack_high - thread->stack_low,
					thread };
	uint64_t page = address & -MACHINE_SMALLEST_PAGE;
	return (struct window){ page, page_is_readable(page) ? MACHINE_SMALLEST_PAGE : 0, thread };
}

static ALWAYS_INLINE bool read_word(void *stack, __u64 address, __u64 *value)
{
	struct window *window = stack;
	if (UNLIKELY(address % sizeof(*value)))
		return false;
	if (UNLIKELY(address - window->start >= window->size) &&
	    !(*window = find_window(window->thread, address)).size)
		return false;
	*value = *(const __u64 *)address;
	return true;
}

static bool read_any_word(void *stack, __u64 address, __u64 *value)
{
	return read_word(stack, address, value);
}

/* Its arguments are copies, so that the walk's own can stay in the processor's registers. */
static NEVER_INLINE enum unwind_result take_rare_step(struct walk *walk, struct unwind_rule rule,
						      struct unwind_registers *registers,
						      struct window *window)
{
	if (rule.kind == UNWIND_FRAME_POINTER)
		rule = rule_by_frame_pointer();
	if (rule.kind < UNWIND_SIGNAL && !unwind_needs_exact_step(rule, registers))
		return unwind_step(rule, registers, read_word, window);
	return rare_step(&walk->rare, &walk->workspace, rule, registers, read_any_word, window);
}

static ALWAYS_INLINE enum unwind_result take_step(struct walk *walk, struct unwind_rule rule,
						  struct unwind_registers *registers,
						  struct window *window)
{
	if (LIKELY(unwind_rule_is_simple(rule)))
		return unwind_simple_step(rule, registers, read_word, window);
	if (rule.kind == UNWIND_OUTERMOST)
		return UNWIND_WHOLE;
	struct unwind_registers moved = *registers;
	struct window moved_window = *window;
	enum unwind_result result = take_rare_step(walk, rule, &moved, &moved_window);
	*registers = moved;
	*window = moved_window;
	return result;
}

/* Going outwards from `index`, the first frame whose caller has changed; 0 if there is none. */
static ALWAYS_INLINE uint32_t find_change(const struct walked_frame *path, uint32_t index)
{
	for (const struct walked_frame *frame = path + index; frame > path; frame--) {
		if ((unwind_code_address(*place_of_return(frame)) ^ (frame[-1].ip + 1)) |
		    (unwind_code_address(*frame->guard) ^ frame->guard_value))
			return frame - path;
	}
	return 0;
}

struct outcome {
	uint32_t kept; /* how many outer frames of the last walk still hold */
	uint32_t fresh; /* how many frames were unwound anew */
	bool cut;
	bool has_anonymous_code;
};

/* Unwinds until it meets one of the last walk's outer `candidates` frames that still holds. */
static ALWAYS_INLINE struct outcome unwind(struct writer *writer, struct unwind_registers registers,
					   struct window window, uint32_t candidates)
{
	struct walk *walk = &writer->walk;
	const struct walked_frame *path = walk->path;
	struct outcome outcome = { 0 };
	walk->rare.has_begun = false;
	for (;;) {
		while (candidates && path[candidates - 1].sp < registers.sp)
			candidates--;
		const struct walked_frame *old = &path[candidates ? candidates - 1 : 0];
		if (candidates && old->sp == registers.sp && old->ip == registers.ip &&
		    (!old->needs_fp || old->fp == registers.fp) &&
		    candidates + outcome.fresh <= UNWIND_MAX_FRAMES) {
			outcome.kept = candidates;
			if (!(candidates = find_change(path, candidates - 1)))
				return outcome;
			outcome.kept = 0;
		}

		struct unwind_rule rule = code_rule(writer, registers.ip, walk->version);
		walk->fresh[outcome.fresh++] =
			(struct new_frame){ registers.ip, registers.sp, registers.fp, rule };
		if (UNLIKELY(rule.kind == UNWIND_FRAME_POINTER))
			outcome.has_anonymous_code = true;
		enum unwind_result result = take_step(walk, rule, &registers, &window);
		if (result != UNWIND_MORE || outcome.fresh == UNWIND_MAX_FRAMES) {
			outcome.cut = result != UNWIND_WHOLE;
			return outcome;
		}
	}
}

static ALWAYS_INLINE uint64_t extend_hash(uint64_t hash, uint64_t ip)
{
	__uint128_t product = (__uint128_t)(hash ^ ip) * 0xd6e8feb86659fd93;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Sets the frame's guard, and returns whether its step depends only on what find_change checks. */
static ALWAYS_INLINE bool set_guard(struct walked_frame *frame)
{
	struct unwind_rule rule = frame->rule;
	const struct walked_frame *caller = frame - 1;
	bool inherits_fp = rule.fp_slot == UNWIND_SLOT_UNCHANGED;
	bool matters = caller->needs_fp && !inherits_fp;
	frame->needs_fp = rule.base == UNWIND_BASE_FP || (caller->needs_fp && inherits_fp);
	frame->guard =
		matters ? (const uint64_t *)caller->sp + rule.fp_slot : place_of_return(frame);
	frame->guard_value = matters ? caller->fp : caller->ip + 1;
	return unwind_rule_is_simple(rule) &&
	       (uintptr_t)frame->guard - frame->sp < caller->sp - frame->sp &&
	       (uintptr_t)place_of_return(frame) >= frame->sp;
}

/* Puts the fresh frames into the path, and returns the hash of all. */
static ALWAYS_INLINE uint64_t extend_path(struct walk *walk, struct outcome outcome,
					  bool on_own_stack, const struct thread *thread)
{
	uint32_t depth = outcome.kept;
	uint32_t sent = outcome.cut == walk->cut && !outcome.has_anonymous_code ? walk->sent : 0;
	uint32_t reusable = depth;
	uint64_t hash = depth ? walk->path[depth - 1].hash : walk->seed + outcome.cut;
	for (const struct new_frame *fresh = walk->fresh + outcome.fresh; fresh-- > walk->fresh;
	     depth++) {
		struct walked_frame *frame = &walk->path[depth];
		sent = frame->ip == fresh->ip ? sent : MIN(sent, depth);
		frame->ip = fresh->ip;
		frame->sp = fresh->sp;
		frame->fp = fresh->fp;
		frame->hash = hash = extend_hash(hash, fresh->ip);
		frame->needs_fp = false;
		frame->rule = fresh->rule;
		bool plain = depth ? set_guard(frame)
				   : !outcome.cut && fresh->sp - thread->stack_low <=
							     thread->stack_high - thread->stack_low;
		reusable += plain && reusable == depth;
	}
	walk->cut = outcome.cut;
	walk->sent = sent;
	walk->reusable = on_own_stack ? reusable : 0;
	return hash;
}

static bool send_stack(struct writer *writer, uint32_t depth, uint32_t slot)
{
	struct walk *walk = &writer->walk;
	uint32_t shared = MIN(walk->sent, depth);
	size_t words = 2 + depth - shared + EVENT_WORDS;
	if (!ring_has_room(&writer->ring, words) && !writer_make_room(writer, words))
		return false;

	/* The new stamp puts the stack after the reports of its code, and before its event. */
	union stack_detail detail = { .bits = 0 };
	detail.slot = slot;
	detail.shared = shared;
	detail.cut = walk->cut;
	writer_put_heading(writer, writer_stamp(writer->thread), RECORD_STACK, detail.bits,
			   (depth - shared) * sizeof(uint64_t));
	for (uint32_t index = shared; index < depth; index++) {
		uint64_t ip = walk->path[index].ip;
		bool is_own = ip - session.host.code_start < session.host.code_size;
		ring_put(&writer->ring, is_own ? ADDRESS_IN_AGENT
					       : unwind_listed_address(ip, walk->path[index].rule));
	}
	walk->sent = depth;
	if (interpreter_count)
		python_notice_stack(writer, slot, depth);
	return true;
}

static NEVER_INLINE int walk_frames(struct writer *writer, const struct frame_record *frame)
{
	struct thread *thread = writer->thread;
	struct walk *walk = &writer->walk;
	struct unwind_registers registers = registers_of_caller(frame);
	bool on_own_stack =
		registers.sp - thread->stack_low < thread->stack_high - thread->stack_low ||
		extend_own_stack(thread, registers.sp);
	struct window window = { thread->stack_low, thread->stack_high - thread->stack_low,
				 thread };
	if (!on_own_stack)
		window = (struct window){ (uintptr_t)frame & -MACHINE_SMALLEST_PAGE,
					  MACHINE_SMALLEST_PAGE, thread };

	struct outcome outcome =
		unwind(writer, registers, window, on_own_stack ? walk->reusable : 0);
	uint64_t hash = extend_path(walk, outcome, on_own_stack, thread);
	uint32_t slot = walk_slot_of(walk, hash);
	uint32_t depth = outcome.kept + outcome.fresh;
	if (walk->slots[slot] == hash && walk->reusable == depth && writer->is_busy) {
		walk->has_shortcuts = true;
		shortcuts_offer(&walk->shortcuts, walk->path, depth);
	}
	/* A JIT reuses its memory, so the names of its frames are looked up each time. */
	if ((walk->slots[slot] != hash || outcome.has_anonymous_code) &&
	    !send_stack(writer, depth, slot))
		return -1;
	walk->slots[slot] = hash;
	return ring_has_room(&writer->ring, EVENT_WORDS) ? (int)slot : -1;
}

int walk_stack(struct writer *writer, const struct frame_record *frame)
{
	const struct walk *walk = &writer->walk;
	struct unwind_registers registers = registers_of_caller(frame);
	const struct shortcut *known =
		walk->has_shortcuts ? shortcuts_find(&walk->shortcuts, &registers) : NULL;
	if (known && walk->slots[walk_slot_of(walk, known->hash)] == known->hash)
		return (int)walk_slot_of(walk, known->hash);
	return walk_frames(writer, frame);
}

bool walk_is_within_call(struct writer *writer, const struct frame_record *frame,
			 uint64_t sp_of_caller, uint64_t return_address)
{
	struct unwind_registers registers = registers_of_caller(frame);
	struct window window = { (uintptr_t)frame & -MACHINE_SMALLEST_PAGE, MACHINE_SMALLEST_PAGE,
				 writer->thread };
	__u64 word;
	int slot = unwind_return_slot(rule_at_entry());
	if (slot != UNWIND_SLOT_UNCHANGED &&
	    (!read_word(&window, sp_of_caller + slot * 8LL, &word) || word != return_address))
		return false;
	while (registers.sp < sp_of_caller) {
		struct unwind_rule rule = code_rule(writer, registers.ip, writer->walk.version);
		if (rule.kind == UNWIND_SIGNAL || rule.kind == UNWIND_FRAME_POINTER)
			return false;
		if (rule.kind == UNWIND_GUESS ||
		    unwind_step(rule, &registers, read_word, &window) != UNWIND_MORE)
			return true;
	}
	return registers.sp == sp_of_caller && registers.ip + 1 == return_address;
}
