#include "recorder/targets/system_calls.h"

#include "recorder/targets/ptrace/registers.h"

/* A thread sets its pointer without the kernel's help, so any call may be the first after that. */
bool system_call_sets_up_thread(uint32_t tid, const struct __ptrace_syscall_info *call)
{
	struct registers registers;
	return call->op == PTRACE_SYSCALL_INFO_ENTRY && registers_get(tid, &registers) &&
	       registers_thread_pointer(&registers);
}
