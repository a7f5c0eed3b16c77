#include "recorder/targets/system_calls.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

#include "common/macros.h"

bool system_call_sets_up_thread(uint32_t tid UNUSED, const struct __ptrace_syscall_info *call)
{
	return call->op == PTRACE_SYSCALL_INFO_ENTRY &&
	       (call->entry.nr == SYS_set_tid_address ||
		(call->entry.nr == SYS_arch_prctl && call->entry.args[0] == ARCH_SET_FS));
}
