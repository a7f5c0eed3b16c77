#include "recorder/targets/ptrace/borrow.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/ptrace.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/timeout.h"
#include "recorder/targets/ptrace/memory.h"

/* A thread makes no progress in a frozen cgroup, and may lack a CPU for long in a throttled one. */
#define LONGEST_STEP (2 * SECOND)

/*
 * Waking a CPU takes longer than most calls do, so the recorder keeps its own awake for a moment.
 * It gives that up where the thread turns out to be waiting for that very CPU.
 */
#define LONGEST_SPIN (100 * MICROSECOND)
enum { MAX_LONG_WAITS = 2 };

enum { GET_RSEQ_CONFIGURATION = 0x420f, GET_USER_DISPATCH = 0x4211 };

/* One that sleeps in a call has nothing to lose. A worker of io_uring never runs user code. */
struct frozen_thread *borrowing_choose(struct freeze *freeze)
{
	struct frozen_thread *chosen = freeze->threads.items;
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (!registers_ip(&thread->registers))
			continue;
		if (registers_are_in_call(&thread->registers))
			return thread;
		chosen = thread;
	}
	return chosen;
}

/* The kernel aborts a sequence only if the thread is still in it when it is resumed. */
static void abort_restartable_sequence(struct frozen_thread *thread, int memory)
{
	struct {
		uint64_t area;
		uint32_t others[4];
	} configuration = { 0 };
	uint64_t address = 0;
	struct rseq_cs sequence;
	ptrace((int)GET_RSEQ_CONFIGURATION, thread->tid, sizeof(configuration), &configuration);
	if (configuration.area &&
	    memory_read(memory, configuration.area + offsetof(struct rseq, rseq_cs), &address,
			sizeof(address)) &&
	    address && memory_read(memory, address, &sequence, sizeof(sequence)) &&
	    registers_ip(&thread->registers) - sequence.start_ip < sequence.post_commit_offset)
		registers_jump(&thread->registers, sequence.abort_ip);
}

/* Such a thread, as in Wine, would get SIGSYS for a call from the stub. */
static bool dispatches_own_calls(uint32_t tid)
{
	uint64_t configuration[4] = { 0 };
	ptrace((int)GET_USER_DISPATCH, tid, sizeof(configuration), configuration);
	return configuration[0];
}

/* From then on the stub must stay, since the thread may yet run through it. */
static int lose_thread(struct borrowing *borrowing, int failure)
{
	tracee_release(borrowing->tracer, borrowing->thread->tid, borrowing->thread->pid);
	TAKE(borrowing->thread)->state = THREAD_RELEASED;
	return failure;
}

/* Returns 0 or an errno value. Only SIGSTOP can come meanwhile, and takes effect afterwards. */
static int wait_for_stop(struct borrowing *borrowing, bool in_system_call)
{
	uint32_t tid = borrowing->thread->tid;
	uint64_t start = clock_now();
	for (struct timeout timeout = timeout_begin(LONGEST_STEP);
	     !timeout_has_expired(&timeout);) {
		struct stop stop = tracee_look(borrowing->tracer, tid);
		if (stop_is_end(stop))
			return lose_thread(borrowing, ESRCH);
		if (wait_go_on(&borrowing->thread->wait, tid, stop))
			continue;
		if (in_system_call ? stop.kind == STOP_IN_SYSTEM_CALL : stop_is_settled(stop))
			return 0;
		if (stop.kind != STOP_NONE && in_system_call)
			ptrace(PTRACE_SYSCALL, tid, 0, (long)stop.signal);
		else if (stop.kind != STOP_NONE)
			tracee_settle(tid, stop);
		borrowing->long_waits += clock_now() - start >= LONGEST_SPIN;
		if (borrowing->long_waits > MAX_LONG_WAITS || clock_now() - start >= LONGEST_SPIN)
			tracer_wait(UINT64_MAX);
	}
	return lose_thread(borrowing, ETIMEDOUT);
}

/* For a thread that waits.h has sent into its call again. False if the thread is lost. */
static bool await_reentry(struct borrowing *borrowing)
{
	struct frozen_thread *thread = borrowing->thread;
	return !wait_for_stop(borrowing, false) &&
	       (registers_get(thread->tid, &thread->registers) || !lose_thread(borrowing, ESRCH));
}

static struct error *write_stub(struct borrowing *borrowing, stub_placer *place,
				const void *context)
{
	struct frozen_thread *thread = borrowing->thread;
	if (!registers_keep_vectors(thread->tid, &borrowing->vectors))
		return error_of_kind(EAGAIN,
				     "a system call would change its thread's vector registers");
	abort_restartable_sequence(thread, borrowing->memory);
	uint64_t *mask = &borrowing->signal_mask;
	if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(*mask), mask) != 0)
		return error_from_errno(errno, "its signal mask cannot be read");
	size_t size = borrowing->stub_size = stub_size(&borrowing->vectors);
	borrowing->stub =
		size <= LARGEST_STUB ? place(context, registers_ip(&thread->registers), size) : 0;
	uint8_t stub[LARGEST_STUB];
	/* Where the place depends on what the thread is doing, a later try may find one. */
	if (!borrowing->stub ||
	    !stub_make(stub, borrowing->stub, &thread->registers, &borrowing->vectors, *mask))
		return error_of_kind(STUB_REACH < UINT64_MAX ? EAGAIN : ENOSPC,
				     "its code has no unused bytes for the agent's loader");
	if (!memory_read(borrowing->memory, borrowing->stub, borrowing->replaced, size) ||
	    !memory_write(borrowing->memory, borrowing->stub, stub, size))
		return error_create("the system does not allow writing to its code");
	return NULL;
}

struct error *borrowing_init(struct borrowing *borrowing, struct tracer *tracer,
			     struct frozen_thread *thread, int memory, stub_placer *place,
			     const void *context)
{
	if (dispatches_own_calls(thread->tid))
		return error_create("it handles its own system calls");
	*borrowing = (struct borrowing){ tracer, thread, .memory = memory };
	if (wait_set_aside(&thread->wait, thread->tid, &thread->registers) &&
	    !await_reentry(borrowing))
		return error_of_kind(EAGAIN, "its thread %u does not stop", thread->tid);
	struct error *error = write_stub(borrowing, place, context);
	if (error)
		borrowing->thread = NULL;
	return error;
}

int64_t borrowing_call(struct borrowing *borrowing, enum stub_entry entry, long number,
		       const uint64_t arguments[6])
{
	if (!borrowing->thread)
		return -ESRCH;
	uint32_t tid = borrowing->thread->tid;
	struct registers registers = borrowing->thread->registers;
	registers_enter_stub(&registers, borrowing->stub, entry, number, arguments);
	if (!registers_set(tid, &registers))
		return -lose_thread(borrowing, ESRCH);
	/* Signals are blocked only once the stub is sure to unblock them. */
	if (!borrowing->has_left_stop)
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t), &(uint64_t){ UINT64_MAX });
	borrowing->has_left_stop = true;
	for (int stops = 0; stops < 2; stops++) {
		ptrace(PTRACE_SYSCALL, tid, 0, 0);
		int failure = wait_for_stop(borrowing, true);
		if (failure)
			return -failure;
	}
	return registers_get(tid, &registers) ? registers_result(&registers)
					      : -lose_thread(borrowing, ESRCH);
}

/*
 * The thread gets its registers back in the same kind of stop as they were taken in. The kernel
 * then restarts its call, or fails that for a signal that came meanwhile, as it would have.
 */
bool borrowing_end(struct borrowing *borrowing)
{
	if (!borrowing->thread)
		return !borrowing->has_left_stop;
	struct frozen_thread *thread = borrowing->thread;
	uint32_t tid = thread->tid;
	if (borrowing->has_left_stop) {
		tracee_settle(tid, (struct stop){ STOP_IN_SYSTEM_CALL, 0 });
		if (wait_for_stop(borrowing, false))
			return false;
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t), &borrowing->signal_mask);
	}
	bool is_restored = registers_set(tid, &thread->registers);
	registers_restore_vectors(tid, &borrowing->vectors);
	if (is_restored && wait_take_up(&thread->wait, tid, &thread->registers))
		is_restored = await_reentry(borrowing);
	borrowing->thread = NULL;
	borrowing->has_left_stop = !is_restored;
	return is_restored && memory_write(borrowing->memory, borrowing->stub, borrowing->replaced,
					   borrowing->stub_size);
}
