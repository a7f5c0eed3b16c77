#include "recorder/targets/ptrace/tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/timeout.h"

/* Without PTRACE_O_TRACESYSGOOD, a stop in a system call turns into SIGTRAP if the recorder dies.
 */
enum { USUAL_OPTIONS = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD };

int tracee_seize(uint32_t tid)
{
	return ptrace(PTRACE_SEIZE, tid, 0, (long)USUAL_OPTIONS) == 0 ? 0 : errno;
}

int tracee_seize_for_life(uint32_t tid, bool is_held)
{
	long options = USUAL_OPTIONS | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT;
	if (ptrace(is_held ? PTRACE_SETOPTIONS : PTRACE_SEIZE, tid, 0, options) != 0)
		return errno;
	return !is_held || ptrace(PTRACE_CONT, tid, 0, 0) == 0 ? 0 : errno;
}

struct stop tracee_look(const struct tracer *tracer, uint32_t tid)
{
	siginfo_t change = { 0 };
	int flags = WEXITED | WNOHANG | __WALL;
	if (waitid(P_PID, tid, &change, flags | WNOWAIT) != 0)
		return (struct stop){ STOP_RENAMED, 0 };
	if (!change.si_pid)
		return (struct stop){ STOP_NONE, 0 };
	if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED) {
		if ((int)tid != *tracer->command)
			waitid(P_PID, tid, &change, flags);
		return (struct stop){ STOP_GONE, 0 };
	}
	int signal = change.si_status & 0xff;
	switch (change.si_status >> 8) {
	case PTRACE_EVENT_STOP:
		return (struct stop){ signal == SIGTRAP ? STOP_INTERRUPTED : STOP_BY_JOB_CONTROL,
				      0 };
	case PTRACE_EVENT_EXEC:
		return (struct stop){ STOP_AFTER_EXEC, 0 };
	case PTRACE_EVENT_CLONE:
		return (struct stop){ STOP_AFTER_CLONE, 0 };
	case PTRACE_EVENT_EXIT:
		return (struct stop){ STOP_BEFORE_EXIT, 0 };
	default:
		return signal == (SIGTRAP | 0x80) ? (struct stop){ STOP_IN_SYSTEM_CALL, 0 }
						  : (struct stop){ STOP_FOR_SIGNAL, signal };
	}
}

bool tracee_resume(uint32_t tid, int request, struct stop stop)
{
	/* After an exec that has changed a thread's id, the kernel refuses requests until a wait.
	 */
	if (stop.kind == STOP_AFTER_EXEC)
		waitid(P_PID, tid, &(siginfo_t){ 0 }, WSTOPPED | WNOHANG | __WALL);
	return ptrace(request, tid, 0, (long)stop.signal) == 0;
}

void tracee_settle(uint32_t tid, struct stop stop)
{
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	tracee_resume(tid, PTRACE_CONT, stop);
}

/* A thread that is being killed cannot be let go, and has to be reaped. */
static bool try_to_release(const struct tracer *tracer, struct straggler *thread)
{
	struct stop stop = tracee_look(tracer, thread->tid);
	if (stop.kind == STOP_RENAMED) {
		thread->tid = thread->pid;
		stop = tracee_look(tracer, thread->tid);
	}
	if (stop_is_end(stop))
		return true;
	/* The interrupt fails only for a thread that is not seized. */
	return stop.kind == STOP_NONE ? ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) != 0
				      : tracee_resume(thread->tid, PTRACE_DETACH, stop);
}

void tracee_release(struct tracer *tracer, uint32_t tid, uint32_t pid)
{
	struct straggler thread = { tid, pid };
	if (!try_to_release(tracer, &thread))
		error_destroy(VECTOR_PUSH(&tracer->stragglers, thread));
}

void tracer_update(struct tracer *tracer)
{
	for (size_t index = tracer->stragglers.count; index--;) {
		if (try_to_release(tracer, &tracer->stragglers.items[index]))
			VECTOR_SWAP_REMOVE(&tracer->stragglers, index);
	}
}

bool tracer_keep(struct tracer *tracer, uint32_t tid)
{
	for (size_t index = 0; index < tracer->stragglers.count; index++) {
		if (tracer->stragglers.items[index].tid == tid) {
			VECTOR_SWAP_REMOVE(&tracer->stragglers, index);
			return true;
		}
	}
	return false;
}

void tracer_wait(uint64_t deadline)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	uint64_t now = clock_now();
	uint64_t rest = MIN(deadline - MIN(deadline, now), 10 * MILLISECOND);
	sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = (long)rest });
}

/* The kernel lets the rest go when the recorder exits. */
void tracer_deinit(struct tracer *tracer)
{
	struct timeout timeout = timeout_begin(SECOND);
	for (tracer_update(tracer); tracer->stragglers.count && !timeout_has_expired(&timeout);
	     tracer_update(tracer))
		tracer_wait(UINT64_MAX);
	vector_deinit(&tracer->stragglers);
}
