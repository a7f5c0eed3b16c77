/* Sends the kernel and user stacks of each overflow of a perf event. */
#include "bpf/cpu_wire.h"
#include "bpf/kernel_stack.h"
#include "bpf/user_stack.h"

/* Part of the kernel's ABI. */
struct bpf_perf_event_data {
	struct pt_regs regs;
	__u64 sample_period;
};

/*
 * False for a kernel thread, a process that is exiting, and one whose exec has dropped the old
 * program and not yet laid out the new.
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

SEC("perf_event")
int cpu_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!traced_process(task))
		return 0;

	struct wire_stack_record record = { 0 };
	struct cpu_body *body = (struct cpu_body *)record.body;
	fill_header(&record.header, WIRE_CPU, CPU_RECORD_USER_STACK);
	body->period = context->sample_period;
	body->cpu = bpf_get_smp_processor_id();
	if (is_in_user_mode(&context->regs)) {
		body->kernel_stack = KERNEL_STACK_NONE;
		interrupted_registers(&context->regs, &record.stack.registers);
		leave_uprobe_detour(&record.stack.registers, false);
	} else {
		body->kernel_stack = take_kernel_stack(context, &record.header);
		if (!find_user_registers(task, &record.stack.registers))
			record.header.kind =
				task->pid ? CPU_RECORD_KERNEL_ONLY : CPU_RECORD_IDLE_TASK;
	}

	if (record.header.kind == CPU_RECORD_USER_STACK
		    ? !send_with_user_stack(context, &record)
		    : !send_record(context, &record, sizeof(struct cpu_record), false))
		count_loss(WIRE_CPU, 1);
	return 0;
}
