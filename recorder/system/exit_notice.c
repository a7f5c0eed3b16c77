#include "recorder/system/exit_notice.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/system/procfs.h"

int exit_notice_open(uint32_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

/*
 * A process that a signal has killed cannot report its own status. /proc has it until the parent
 * has waited, and from Linux 6.15 the pidfd has it after that (PIDFD_GET_INFO).
 */
bool ask_for_exit_status(uint32_t pid, int exit_notice, uint32_t *status)
{
	enum { INFO_EXIT = 8 };
	struct {
		uint64_t mask;
		uint32_t unused[13];
		uint32_t exit_code;
	} info = { .mask = INFO_EXIT };

	if (procfs_exit_status(pid, status))
		return true;
	if (ioctl(exit_notice, _IOWR(0xff, 11, info), &info) != 0)
		return false;
	*status = info.exit_code;
	return info.mask & INFO_EXIT;
}
