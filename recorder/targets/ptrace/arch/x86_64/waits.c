/* The kernel decides on a restart after the stop, by the registers. No call is entered again. */
#include "recorder/targets/ptrace/waits.h"

#include <errno.h>
#include <sys/syscall.h>

static bool waits_without_limit(const struct registers *registers)
{
	switch (registers->orig_rax) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (int)registers->r10 < 0;
	case EPOLL_PWAIT2:
	case SYS_semtimedop:
		return !registers->r10;
	case SYS_rt_sigtimedwait:
		return !registers->rdx;
	case SYS_io_getevents:
		return !registers->r8;
	default:
		return registers->orig_rax == SYS_semop;
	}
}

void wait_note(struct cut_wait *wait UNUSED, uint32_t tid UNUSED)
{
}

bool wait_hide_stop(struct cut_wait *wait UNUSED, uint32_t tid, struct registers *registers)
{
	if (registers_result(registers) == -EINTR && waits_without_limit(registers)) {
		registers->rax = -RESTART_WITHOUT_HANDLER;
		registers_set(tid, registers);
	}
	return false;
}

bool wait_set_aside(struct cut_wait *wait UNUSED, uint32_t tid UNUSED,
		    const struct registers *registers UNUSED)
{
	return false;
}

bool wait_take_up(struct cut_wait *wait UNUSED, uint32_t tid UNUSED,
		  const struct registers *registers UNUSED)
{
	return false;
}

bool wait_go_on(struct cut_wait *wait UNUSED, uint32_t tid UNUSED, struct stop stop UNUSED)
{
	return false;
}
