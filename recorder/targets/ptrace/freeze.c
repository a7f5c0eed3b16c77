#include "recorder/targets/ptrace/freeze.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "common/map.h"
#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/timeout.h"
#include "recorder/system/user.h"
#include "recorder/targets/ptrace/memory.h"

/* A thread that waits for a disk, or for a child of vfork, cannot stop. The others then go on. */
#define LONGEST_WAIT (250 * MILLISECOND)

/* Threads that have stopped are looked at again this often, since an exec may have ended them. */
#define REVIEW_INTERVAL (5 * MILLISECOND)

/* A thread that is to move on gets this long. */
#define NUDGE (30 * MICROSECOND)

/* A signal frame is looked for this far up a stack. */
#define SEARCHED_STACK (256 * KIB)

static struct freeze *being_seized;

/*
 * A thread that execs waits until its seized siblings are reaped, and PTRACE_SEIZE waits for that
 * exec. Only a signal handler can break the circle.
 */
static void reap_ended_threads(int signal UNUSED)
{
	int saved = errno;
	VECTOR_FOR_EACH(thread, &being_seized->threads) {
		if (thread->state == THREAD_SEIZED &&
		    tracee_look(being_seized->tracer, thread->tid).kind == STOP_GONE)
			thread->state = THREAD_RELEASED;
	}
	errno = saved;
}

static struct error *explain_refusal(uint32_t tid, int failure)
{
	uint64_t tracer = 0;
	procfs_status_number(tid, "TracerPid", &tracer);
	if (tracer == (uint64_t)getpid())
		return error_of_kind(EAGAIN, "a thread is still on its way to a stop");
	if (!tracer)
		return error_of_kind(failure, "the system does not allow ptrace on it");
	char name[16];
	procfs_read_name(tracer, name, sizeof(name));
	return error_create("it is being traced by process %u (%s)", (uint32_t)tracer, name);
}

static struct error *seize_threads(struct freeze *freeze, uint32_t pid, const tid_vector *tids)
{
	TRY(VECTOR_RESERVE(&freeze->threads, freeze->threads.count + tids->count));
	being_seized = freeze;
	struct sigaction reap = { .sa_handler = reap_ended_threads,
				  .sa_flags = SA_NOCLDSTOP | SA_RESTART };
	struct sigaction before;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigaction(SIGCHLD, &reap, &before);
	pthread_sigmask(SIG_UNBLOCK, &child, NULL);

	struct error *error = NULL;
	for (size_t index = 0; !error && index < tids->count; index++) {
		uint32_t tid = tids->items[index];
		int failure = freeze->were_seized ? 0 : tracee_seize(tid);
		freeze->threads.items[freeze->threads.count] =
			(struct frozen_thread){ .tid = tid, .pid = pid };
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		freeze->threads.count += !failure;
		if (failure && !procfs_is_exiting(tid))
			error = explain_refusal(tid, failure);
		else if (!failure && tracee_look(freeze->tracer, tid).kind == STOP_GONE)
			freeze->threads.count--; /* before the handler could know of it */
	}
	pthread_sigmask(SIG_BLOCK, &child, NULL);
	sigaction(SIGCHLD, &before, NULL);
	return error;
}

static bool has_thread(const struct freeze *freeze, uint32_t tid)
{
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (thread->tid == tid && thread->state != THREAD_RELEASED)
			return true;
	}
	return false;
}

static void look_at_thread(struct freeze *freeze, struct frozen_thread *thread)
{
	struct stop stop = tracee_look(freeze->tracer, thread->tid);
	bool was_stopped = thread->state == THREAD_STOPPED;
	thread->state = THREAD_SEIZED;
	if (wait_go_on(&thread->wait, thread->tid, stop))
		return;
	if (stop.kind == STOP_RENAMED && !has_thread(freeze, thread->pid)) {
		thread->tid = thread->pid;
	} else if (stop_is_end(stop)) {
		thread->state = THREAD_RELEASED;
	} else if ((stop_is_settled(stop) || stop.kind == STOP_BEFORE_EXIT) &&
		   registers_get(thread->tid, &thread->registers)) {
		thread->stop = stop.kind;
		if (was_stopped || stop.kind != STOP_INTERRUPTED ||
		    !wait_hide_stop(&thread->wait, thread->tid, &thread->registers))
			thread->state = THREAD_STOPPED;
	} else if (stop.kind != STOP_NONE) {
		tracee_settle(thread->tid, stop);
	}
}

static struct error *stop_threads(struct freeze *freeze, uint32_t pid, struct timeout *timeout)
{
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (thread->state != THREAD_SEIZED)
			continue;
		wait_note(&thread->wait, thread->tid);
		ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
	}
	for (uint64_t next_review = clock_now() + REVIEW_INTERVAL;; tracer_wait(next_review)) {
		bool reviews = clock_now() >= next_review;
		struct frozen_thread *late = NULL;
		size_t count = 0;
		VECTOR_FOR_EACH(thread, &freeze->threads) {
			if (reviews ? thread->state != THREAD_RELEASED
				    : thread->state == THREAD_SEIZED)
				look_at_thread(freeze, thread);
			late = thread->state == THREAD_SEIZED ? thread : late;
			count += thread->state == THREAD_SEIZED;
			/* The threads that have yet to stop need the recorder's CPU. */
			if (late && !reviews)
				break;
		}
		next_review = reviews ? clock_now() + REVIEW_INTERVAL : next_review;
		/* A main thread that has exited is not reported while others live. */
		if (reviews && count == 1 && late->tid == pid && procfs_is_exiting(pid)) {
			if (!freeze->were_seized)
				tracee_release(freeze->tracer, pid, pid);
			late->state = THREAD_RELEASED;
			count = 0;
		}
		if (!late || !count)
			return NULL;
		if (timeout_has_expired(timeout))
			return error_of_kind(EAGAIN, "its thread %u does not stop", late->tid);
	}
}

static struct error *list_new_threads(const struct freeze *freeze, uint32_t pid, tid_vector *tids)
{
	struct map known CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (thread->state != THREAD_RELEASED)
			TRY(map_set(&known, thread->tid, 0));
	}
	tids->count = 0;
	error_destroy(procfs_list_threads(pid, tids));
	size_t kept = 0;
	VECTOR_FOR_EACH(tid, tids) {
		if (!map_find(&known, *tid) && !(known.count && procfs_is_exiting(*tid)))
			tids->items[kept++] = *tid;
	}
	tids->count = kept;
	return NULL;
}

/* Otherwise each thread that is let go would take the recorder's CPU from it. */
static bool hurry(bool wanted)
{
	return may_raise_priority(RLIMIT_RTPRIO) &&
	       (!wanted || (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_OTHER) &&
	       sched_setscheduler(0, (wanted ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK,
				  &(struct sched_param){ .sched_priority = wanted }) == 0;
}

static volatile sig_atomic_t is_to_suspend;

static void put_off_suspension(int signal UNUSED)
{
	is_to_suspend = true;
}

/* A Ctrl-Z in the pause would hold the process for as long as it does the recorder. */
static void begin_pause(struct freeze *freeze)
{
	struct sigaction put_off = { .sa_handler = put_off_suspension, .sa_flags = SA_RESTART };
	freeze->puts_off_suspension = sigaction(SIGTSTP, &put_off, &freeze->on_suspension) == 0;
	freeze->hurries = hurry(true);
}

static void end_pause(const struct freeze *freeze)
{
	if (freeze->hurries)
		hurry(false);
	if (freeze->puts_off_suspension)
		sigaction(SIGTSTP, &freeze->on_suspension, NULL);
	if (freeze->puts_off_suspension && is_to_suspend) {
		is_to_suspend = false;
		raise(SIGTSTP);
	}
}

/* Stops the threads that are seized and running, and those that are new. */
static struct error *stop_all(struct freeze *freeze, uint32_t pid)
{
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	struct timeout timeout = timeout_begin(LONGEST_WAIT);
	do {
		TRY(seize_threads(freeze, pid, &tids));
		TRY(stop_threads(freeze, pid, &timeout));
		TRY(list_new_threads(freeze, pid, &tids));
		if (tids.count && timeout_has_expired(&timeout))
			return error_of_kind(EAGAIN, "its threads do not all stop");
	} while (tids.count);
	size_t kept = 0;
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (thread->state == THREAD_STOPPED)
			freeze->threads.items[kept++] = *thread;
	}
	freeze->threads.count = kept;
	return kept ? NULL : error_of_kind(ESRCH, "it has ended");
}

struct error *freeze_init(struct freeze *freeze, struct tracer *tracer, uint32_t pid, uint32_t held)
{
	*freeze = (struct freeze){ .tracer = tracer, .were_seized = held };
	if (held) {
		TRY(VECTOR_PUSH(&freeze->threads,
				(struct frozen_thread){
					.tid = held, .pid = pid, .state = THREAD_STOPPED }));
		return registers_get(held, &freeze->threads.items[0].registers)
			       ? NULL
			       : error_of_kind(ESRCH, "it has ended");
	}
	tracer_update(tracer);
	begin_pause(freeze);
	return stop_all(freeze, pid);
}

struct error *freeze_init_seized(struct freeze *freeze, struct tracer *tracer, uint32_t pid)
{
	*freeze = (struct freeze){ .tracer = tracer, .were_seized = true };
	begin_pause(freeze);
	return stop_all(freeze, pid);
}

struct error *freeze_nudge(struct freeze *freeze,
			   bool (*is_ill_placed)(void *, const struct frozen_thread *),
			   void *context, uint64_t deadline)
{
	while (clock_now() < deadline) {
		bool any_runs = false;
		VECTOR_FOR_EACH(thread, &freeze->threads) {
			if (thread->stop == STOP_INTERRUPTED && is_ill_placed(context, thread) &&
			    ptrace(PTRACE_CONT, thread->tid, 0, 0) == 0) {
				thread->state = THREAD_SEIZED;
				any_runs = true;
			}
		}
		if (!any_runs)
			break;
		nanosleep(&(struct timespec){ .tv_nsec = NUDGE }, NULL);
		TRY(stop_all(freeze, freeze->threads.items[0].pid));
	}
	return NULL;
}

void freeze_deinit(struct freeze *freeze)
{
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (!freeze->were_seized && thread->state != THREAD_RELEASED &&
		    (thread->state == THREAD_SEIZED ||
		     ptrace(PTRACE_DETACH, thread->tid, 0, 0) != 0))
			tracee_release(freeze->tracer, thread->tid, thread->pid);
	}
	end_pause(freeze);
	vector_deinit(&freeze->threads);
	*freeze = (struct freeze){ 0 };
}

/* A C library keeps a thread's descriptor at the top of its stack. */
static size_t words_to_search(const struct registers *registers, uint64_t main_stack_top)
{
	uint64_t sp = registers_sp(registers);
	uint64_t size = MIN(registers_thread_pointer(registers) - sp, main_stack_top - sp);
	return MIN(size, SEARCHED_STACK) / sizeof(uint64_t);
}

struct error *freeze_move_threads(struct freeze *freeze, int memory, const struct code_move *moves,
				  size_t count, uint64_t main_stack_top)
{
	struct map places CLEANUP(map_deinit) = { 0 };
	uint64_t lowest = UINT64_MAX;
	uint64_t highest = 0;
	for (const struct code_move *move = moves; move < moves + count; move++) {
		TRY(map_set(&places, move->from, move->to));
		lowest = MIN(lowest, move->from);
		highest = MAX(highest, move->from);
	}
	uint64_t *words AUTO_FREE = malloc(SEARCHED_STACK);
	TRY_MEMORY(words);
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		struct registers *registers = &thread->registers;
		const struct map_entry *place = map_find(&places, registers_ip(registers));
		if (place)
			registers_jump(registers, place->value);
		if (place && !registers_set(thread->tid, registers))
			return error_from_errno(errno, "its thread %u cannot be moved",
						thread->tid);

		uint64_t start = registers_sp(registers) & -sizeof(*words);
		size_t wanted = count ? words_to_search(registers, main_stack_top) : 0;
		ssize_t got = pread(memory, words, wanted * sizeof(*words), (off_t)start);
		size_t length = MAX(got, 0) / sizeof(*words);
		for (size_t index = 0; index < length; index++) {
			if (words[index] < lowest || words[index] > highest ||
			    !(place = map_find(&places, words[index])) ||
			    !stack_has_signal_frame(words, length, index))
				continue;
			if (!memory_write(memory, start + index * sizeof(*words), &place->value,
					  sizeof(*words)))
				return error_from_errno(errno, "its stack cannot be written");
		}
	}
	return NULL;
}
