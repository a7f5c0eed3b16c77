/*
 * Before a thread stops, arm64's kernel decides how its call is to be restarted, and keeps that in
 * local variables. A tracer sees only a thread that is about to run svc, or one whose call has
 * failed and whose first argument is gone. It cannot ask for a restart either.
 *
 * So the thread is sent into its call again with an interrupt pending. It comes out at once, and
 * the kernel decides anew.
 */
#include "recorder/targets/ptrace/waits.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "recorder/system/path_text.h"

enum { SYSTEM_CALL_SIZE = 4 };

/* A thread at an svc may also have yet to make its call. These do no harm if they come early. */
static bool is_wait(uint64_t number)
{
	static const uint16_t waits[] = {
		SYS_accept,	   SYS_accept4,		SYS_clock_nanosleep,
		SYS_connect,	   SYS_epoll_pwait,	EPOLL_PWAIT2,
		SYS_fcntl,	   SYS_flock,		SYS_futex,
		SYS_io_getevents,  SYS_io_pgetevents,	SYS_io_uring_enter,
		SYS_ioctl,	   SYS_mq_timedreceive, SYS_mq_timedsend,
		SYS_msgrcv,	   SYS_msgsnd,		SYS_nanosleep,
		SYS_openat,	   SYS_ppoll,		SYS_pselect6,
		SYS_read,	   SYS_readv,		SYS_recvfrom,
		SYS_recvmmsg,	   SYS_recvmsg,		SYS_restart_syscall,
		SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_semop,
		SYS_semtimedop,	   SYS_sendfile,	SYS_sendmmsg,
		SYS_sendmsg,	   SYS_sendto,		SYS_splice,
		SYS_wait4,	   SYS_waitid,		SYS_write,
		SYS_writev,
	};

	for (size_t index = 0; index < ARRAY_LENGTH(waits); index++) {
		if (waits[index] == number)
			return true;
	}
	return false;
}

bool registers_are_waiting(const struct registers *registers)
{
	return registers->is_after_call || (registers->is_at_call && is_wait(registers->x[8]));
}

static bool has_failed_without_limit(const struct registers *registers)
{
	if (!registers->is_after_call)
		return false;
	switch (registers->x[8]) {
	case SYS_epoll_pwait:
		return (int)registers->x[3] < 0;
	case EPOLL_PWAIT2:
	case SYS_semtimedop:
		return !registers->x[3];
	case SYS_rt_sigtimedwait:
		return !registers->x[2];
	case SYS_io_getevents:
		return !registers->x[4];
	default:
		return registers->x[8] == SYS_semop;
	}
}

void wait_note(struct cut_wait *wait, uint32_t tid)
{
	FILE *file AUTO_FCLOSE = fopen(path_printf("/proc/%u/syscall", tid).text, "re");
	char line[256] = "";
	char *rest = file && fgets(line, sizeof(line), file) ? line : "";
	for (size_t index = 0; index < ARRAY_LENGTH(wait->call); index++)
		wait->call[index] = strtoull(rest, &rest, 0);
}

static bool reenter(struct cut_wait *wait, uint32_t tid, bool was_rewound)
{
	wait->reentry = REENTRY_BEFORE_CALL;
	wait->was_rewound = was_rewound;
	return ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0;
}

/*
 * The thread must have been in that very call before the stop. That tells its first argument, and
 * that it has not just left a signal handler, after which it must get its EINTR.
 */
bool wait_hide_stop(struct cut_wait *wait, uint32_t tid, struct registers *registers)
{
	const uint64_t *x = registers->x;
	const uint64_t call[] = { x[8], wait->call[1], x[1],	      x[2],	    x[3],
				  x[4], x[5],	       registers->sp, registers->pc };
	if (!has_failed_without_limit(registers) || memcmp(call, wait->call, sizeof(call)) != 0)
		return false;
	registers->x[0] = wait->call[1];
	registers->pc -= SYSTEM_CALL_SIZE;
	return registers_set(tid, registers) && reenter(wait, tid, true);
}

/* These go on by restart_syscall, whose number the kernel puts into x8 only after the stop. */
bool wait_set_aside(struct cut_wait *wait, uint32_t tid, const struct registers *registers)
{
	uint64_t number = registers->x[8];
	return registers->is_at_call &&
	       (number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_futex) &&
	       reenter(wait, tid, false);
}

bool wait_take_up(struct cut_wait *wait, uint32_t tid, const struct registers *registers)
{
	return registers->is_at_call && is_wait(registers->x[8]) && reenter(wait, tid, false);
}

static void change_mask(uint32_t tid, uint64_t blocked, uint64_t unblocked)
{
	uint64_t mask;
	if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) == 0)
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask),
		       &(uint64_t){ (mask | blocked) & ~unblocked });
}

/*
 * A handler that ran now would be followed by the call, which its signal should have ended. The
 * kernel puts a signal back that is blocked by the time that it is passed on.
 */
static bool meet_signal(struct cut_wait *wait, uint32_t tid, struct stop stop)
{
	struct registers registers;
	if (!wait->was_rewound) {
		wait->held_signals |= 1ULL << (stop.signal - 1);
		change_mask(tid, wait->held_signals, 0);
		return tracee_resume(tid, PTRACE_SYSCALL, stop);
	}
	if (registers_get(tid, &registers)) {
		registers.x[0] = -EINTR;
		registers.pc += SYSTEM_CALL_SIZE;
		registers_set(tid, &registers);
	}
	wait->reentry = REENTRY_NONE;
	return false;
}

bool wait_go_on(struct cut_wait *wait, uint32_t tid, struct stop stop)
{
	if (!wait->reentry || stop.kind == STOP_NONE)
		return false;
	if (stop.kind == STOP_FOR_SIGNAL)
		return meet_signal(wait, tid, stop);
	if (wait->held_signals)
		change_mask(tid, 0, wait->held_signals);
	wait->held_signals = 0;
	if (stop.kind == STOP_IN_SYSTEM_CALL && wait->reentry == REENTRY_BEFORE_CALL) {
		wait->reentry = REENTRY_IN_CALL;
		ptrace(PTRACE_INTERRUPT, tid, 0, 0);
		return tracee_resume(tid, PTRACE_SYSCALL, stop);
	}
	wait->reentry = REENTRY_NONE;
	struct registers registers;
	if (stop.kind == STOP_IN_SYSTEM_CALL && registers_get(tid, &registers) &&
	    has_failed_without_limit(&registers)) {
		registers.x[0] = -RESTART_WITHOUT_HANDLER;
		registers_set(tid, &registers);
	}
	return false;
}
