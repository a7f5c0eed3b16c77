/* The user registers of a task that is in the kernel. */
#pragma once

#include "bpf/uprobe_detours.h"

/*
 * False for a kernel thread, a process that is exiting, and one whose exec has dropped the old
 * program and not yet laid out the new. Only the current task's are corrected for uprobes.
 */
static __noinline bool find_user_registers(struct task_struct *task,
					   struct unwind_registers *registers)
{
	if (KERNEL_FIELD(task, flags) & (PF_KTHREAD | PF_EXITING) ||
	    !KERNEL_FIELD(task, mm, start_code))
		return false;
	bool is_after_system_call = read_saved_registers(task, registers);
	__u64 saved_ip = registers->ip;
	leave_uprobe_detour(registers, true);
	if (registers->ip == saved_ip && is_after_system_call)
		registers->ip--;
	return saved_ip;
}
