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
	if (task->flags & (PF_KTHREAD | PF_EXITING) || !task->mm->start_code)
		return false;
	struct pt_regs saved;
	bpf_probe_read_kernel(&saved, sizeof(saved), (const void *)bpf_task_pt_regs(task));
	interrupted_registers(&saved, registers);
	leave_uprobe_detour(registers, true);
	if (registers->ip == INSTRUCTION_POINTER(&saved) && is_after_system_call(&saved))
		registers->ip--;
	return INSTRUCTION_POINTER(&saved);
}
