/* Sends the kernel and user stacks of each overflow of a perf event. */
#include "bpf/cpu_wire.h"
#include "bpf/kernel_stack.h"
#include "bpf/thread_times.h"
#include "bpf/user_registers.h"
#include "bpf/user_stack.h"

/* Part of the kernel's ABI. */
struct bpf_perf_event_data {
	__u64 regs[PERF_CONTEXT_WORDS]; /* the start of a struct pt_regs */
	__u64 sample_period;
};

const volatile bool period_is_time;

/*
 * A timer's samples miss the first microseconds after another timer's interrupt, and so most of a
 * thread that wakes from one and soon sleeps again. Where a thread's time on a CPU is known, a
 * sample stands for more or less, as far as needed to keep the thread's sum near that time.
 */
static __always_inline __u64 settle_period(struct task_struct *task, __s64 period, __u64 now)
{
	struct off_cpu_thread *thread = period_is_time ? find_thread(task) : 0;
	if (!thread)
		return period;
	/* Chance alone seldom takes a short thread this far, so its samples stay unbiased. */
	__s64 tolerance = 2 * period;
	__s64 owed = thread->unsampled_time + (__s64)(now - thread->arrived_at);
	/* Its arrival went unseen, and is only made good as it leaves. */
	if (thread->wait.since)
		owed = period;
	if (period < owed - tolerance)
		period = owed - tolerance;
	else if (period > owed + tolerance)
		period = owed + tolerance > 0 ? owed + tolerance : 0;
	thread->unsampled_time -= period;
	return period;
}

SEC("perf_event")
int cpu_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = current_task();
	if (may_hold_process_lock() || !traced_process(task))
		return 0;

	struct wire_stack_record record = { 0 };
	struct cpu_body *body = (struct cpu_body *)record.body;
	fill_header(&record.header, WIRE_CPU, CPU_RECORD_USER_STACK);
	body->period = settle_period(task, (__s64)context->sample_period, record.header.time);
	if (!body->period && context->sample_period)
		return 0;
	body->cpu = bpf_get_smp_processor_id();
	const struct pt_regs *interrupted = (const struct pt_regs *)context->regs;
	if (is_in_user_mode(interrupted)) {
		body->kernel_stack = KERNEL_STACK_NONE;
		interrupted_registers(interrupted, &record.stack.registers);
		leave_uprobe_detour(&record.stack.registers, false);
	} else {
		body->kernel_stack = take_kernel_stack(context, &record.header);
		if (!find_user_registers(task, &record.stack.registers))
			record.header.kind = KERNEL_FIELD(task, pid) ? CPU_RECORD_KERNEL_ONLY
								     : CPU_RECORD_IDLE_TASK;
	}

	if (record.header.kind == CPU_RECORD_USER_STACK
		    ? !send_with_user_stack(context, &record)
		    : !send_record(context, &record, sizeof(struct cpu_record), false))
		count_loss(WIRE_CPU, 1);
	return 0;
}
