/*
 * Follows the traced threads on and off the CPU.
 *
 * A user stack can be read only as the thread leaves, before the wait's length is known, so each
 * departure sends one. The kernel stack costs more, but stays in place: it is taken at the end, and
 * only for the waits that are kept.
 */
#include "bpf/thread_times.h"
#include "bpf/user_registers.h"
#include "bpf/user_stack.h"

struct off_cpu_control control;

/* Pid 0 stands for the idle tasks, whose absence from a CPU is no wait. */
static __always_inline struct wire_process *followed_process(struct task_struct *task)
{
	struct wire_process *process = traced_process(task);
	return process && control.began_at && !(task->flags & PF_EXITING) && task_pid(task)
		       ? process
		       : 0;
}

static __always_inline __u64 random_below(__u64 limit)
{
	return bpf_get_prandom_u32() * limit >> 32;
}

/* `since` is 0 for a thread that runs. If a sweep has just added the thread, that entry stays. */
static __noinline struct off_cpu_thread *add_thread(struct task_struct *task, __u64 since,
						    enum off_cpu_state state)
{
	__u64 key = (__u64)task;
	struct off_cpu_thread thread = {
		.wait = { since, since, state, DEPARTURE_STACK_MISSING, .began_earlier = true },
		.arrived_at = bpf_ktime_get_ns(),
		.runtime = task->se.sum_exec_runtime,
		.samplers = { { .next = random_below(control.shortest_exact) },
			      { .next = random_below(control.shortest_exact) } },
	};
	if (task->flags & PF_KTHREAD)
		thread.wait.stack = DEPARTURE_STACK_NONE;
	bpf_map_update_elem(&reel_threads, &key, &thread, BPF_NOEXIST);
	struct off_cpu_thread *added = bpf_map_lookup_elem(&reel_threads, &key);
	if (!added)
		control.was_full = true;
	return added;
}

/* A thread that is off the CPU and not in the map has not run since it was first traced. */
static __always_inline struct off_cpu_thread *add_waiting_thread(struct task_struct *task,
								 const struct wire_process *process,
								 enum off_cpu_state state)
{
	__u64 since =
		process->entered_at > control.began_at ? process->entered_at : control.began_at;
	return add_thread(task, control.was_full ? bpf_ktime_get_ns() : since, state);
}

/* The member had this name and type before Linux 5.14. */
struct task_struct___5_13 {
	long state;
} RELOCATED;

static __always_inline unsigned int state_bits(struct task_struct *task)
{
	return bpf_core_field_exists(task->__state) ? task->__state
						    : ((struct task_struct___5_13 *)task)->state;
}

static __always_inline enum off_cpu_state state_of(struct task_struct *task)
{
	unsigned int state = state_bits(task);
	if (state == TASK_RUNNING)
		return OFF_CPU_RUNNABLE;
	if (state & (TASK_STOPPED | TASK_TRACED))
		return OFF_CPU_STOPPED;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
		       ? OFF_CPU_UNINTERRUPTIBLE
		       : OFF_CPU_SLEEPING;
}

/* The member's size differs between kernels, and one for a single CPU lacks it. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return bpf_core_field_exists(task->on_cpu) ? BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu)
						   : (__u64)task == bpf_get_current_task();
}

/* Returns the record in the scratch slot, with only its members up to the weight to be relied on.
 */
static __noinline struct wait_record *begin_record(struct scratch *scratch,
						   struct task_struct *task,
						   const struct wire_wait *wait, __u64 time)
{
	struct wait_record *record = (struct wait_record *)scratch->tail;
	record->header = (struct wire_header){
		.time = time, .pid = task_pid(task), .tid = task_tid(task), .source = WIRE_OFF_CPU
	};
	BPF_CORE_READ_STR_INTO(&record->header.thread_name, task, comm);
	record->task = (__u64)task;
	record->wait = *wait;
	record->weight = 0;
	return record;
}

/* A runnable thread's kernel stack tells nothing of why it does not run. */
static __noinline bool send_wait(void *context, struct task_struct *task,
				 struct wait_record *record)
{
	__u64 size = 0;
	if (record->wait.state != OFF_CPU_RUNNABLE && !record->wait.ended_unseen)
		size = bpf_get_task_stack(task, record->kernel_stack, sizeof(record->kernel_stack),
					  0);
	barrier_var(size);
	if (size > sizeof(record->kernel_stack))
		size = 0;
	record->kernel_frames = size / 8;
	return send_record(context, record,
			   __builtin_offsetof(struct wait_record, kernel_stack) + size, false);
}

/*
 * Short waits are laid end to end, and one random point is picked in each stretch of the shortest
 * exact length. A wait's odds thus follow its length, and a thread's total is off by less than one
 * stretch. Returns the time that this wait stands for.
 */
static __always_inline __u64 sample_wait(struct wait_sampler *sampler, __u64 length)
{
	__u64 stretch = control.shortest_exact;
	__u64 weight = 0;
	sampler->time += length;
	for (int points = 0; points < 2 && sampler->next < sampler->time; points++) {
		sampler->next += stretch - sampler->next % stretch + random_below(stretch);
		weight += stretch;
	}
	return weight;
}

static __noinline void end_wait(void *context, struct task_struct *task,
				struct off_cpu_thread *thread, __u64 now)
{
	struct wire_wait wait = thread->wait;
	*(volatile __u64 *)&thread->wait.since = 0;
	if (!wait.since || now < wait.since)
		return;
	__u64 weight = 0;
	if (now - wait.since < control.shortest_exact && thread->announced != wait.since) {
		weight = sample_wait(wait.state == OFF_CPU_RUNNABLE ? &thread->samplers[1]
								    : &thread->samplers[0],
				     now - wait.since);
		if (!weight)
			return;
	}

	struct scratch *scratch = take_scratch();
	if (!scratch) {
		count_loss(WIRE_OFF_CPU, 1);
		return;
	}
	struct wait_record *record = begin_record(scratch, task, &wait, now);
	record->header.kind = OFF_CPU_WAIT_ENDED;
	record->weight = weight;
	if (!send_wait(context, task, record))
		count_loss(WIRE_OFF_CPU, 1);
	release_scratch(scratch);
}

/* A sweep on another CPU goes by `since`, so that is set last. */
static __always_inline void begin_wait(struct off_cpu_thread *thread, enum off_cpu_state state,
				       __u64 now)
{
	thread->wait.state = state;
	thread->wait.began_earlier = thread->wait.ended_unseen = false;
	barrier();
	thread->wait.since = now;
}

/* A kernel may skip the program at a switch. The thread's CPU time then tells when it arrived. */
static __always_inline void end_unseen_wait(void *context, struct task_struct *task,
					    struct off_cpu_thread *thread)
{
	__u64 now = bpf_ktime_get_ns();
	__u64 ran = task->se.sum_exec_runtime - thread->runtime;
	thread->arrived_at = ran < now - thread->wait.since ? now - ran : thread->wait.since;
	thread->wait.ended_unseen = true;
	end_wait(context, task, thread, thread->arrived_at);
}

static __always_inline void depart(void *context, struct task_struct *task, bool is_preempted)
{
	struct off_cpu_thread *thread = find_thread(task) ?: add_thread(task, 0, OFF_CPU_RUNNABLE);
	if (!thread) {
		count_loss(WIRE_OFF_CPU, 1);
		return;
	}
	if (thread->wait.since)
		end_unseen_wait(context, task, thread);
	thread->runtime = task->se.sum_exec_runtime;

	struct wire_stack_record record = { .body = { (__u64)task } };
	fill_header(&record.header, WIRE_OFF_CPU, OFF_CPU_DEPARTURE);
	thread->unsampled_time += (__s64)(record.header.time - thread->arrived_at);
	thread->wait.departed_at = record.header.time;
	if (!find_user_registers(task, &record.stack.registers))
		thread->wait.stack = DEPARTURE_STACK_NONE;
	else if (send_with_user_stack(context, &record))
		thread->wait.stack = DEPARTURE_STACK_SENT;
	else
		thread->wait.stack = DEPARTURE_STACK_MISSING;
	/* A thread can be preempted after it has set the state in which it means to block. */
	begin_wait(thread, is_preempted ? OFF_CPU_RUNNABLE : state_of(task), record.header.time);
}

/* The arguments are whether this is a preemption, the current task and the next. */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *previous = (struct task_struct *)arguments[1];
	if (followed_process(previous))
		depart(arguments, previous, (__u8)arguments[0]);

	struct task_struct *next = (struct task_struct *)arguments[2];
	const struct wire_process *process = followed_process(next);
	if (!process)
		return 0;
	struct off_cpu_thread *thread =
		find_thread(next) ?: add_waiting_thread(next, process, OFF_CPU_RUNNABLE);
	if (!thread)
		return 0;
	thread->arrived_at = bpf_ktime_get_ns();
	end_wait(arguments, next, thread, thread->arrived_at);
	return 0;
}

/* This also comes for a thread that was about to block, and has not left the CPU. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	const struct wire_process *process = followed_process(task);
	if (!process)
		return 0;
	struct off_cpu_thread *thread = find_thread(task);
	if (!thread && !is_on_cpu(task))
		thread = add_waiting_thread(task, process, OFF_CPU_SLEEPING);
	if (!thread || !thread->wait.since || thread->wait.state == OFF_CPU_RUNNABLE)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	end_wait(arguments, task, thread, now);
	begin_wait(thread, OFF_CPU_RUNNABLE, now);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_first_wakeup(const __u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct off_cpu_thread *thread =
		followed_process(task) ? add_thread(task, 0, OFF_CPU_RUNNABLE) : 0;
	if (!thread)
		return 0;
	thread->wait.stack = DEPARTURE_STACK_NONE;
	begin_wait(thread, OFF_CPU_RUNNABLE, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct {
		struct wire_header header;
		__u64 task;
	} record = { .task = (__u64)task };
	if (!traced_process(task) || bpf_map_delete_elem(&reel_threads, &record.task))
		return 0;
	fill_header(&record.header, WIRE_OFF_CPU, OFF_CPU_THREAD_ENDED);
	record.header.by_other = true;
	send_record(arguments, &record, sizeof(record), false);
	return 0;
}

/* The recorder runs this over all tasks now and then, to hear of the waits that go on. */
SEC("iter/task")
int sweep(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	const struct wire_process *process = followed_process(task);
	if (!process || is_on_cpu(task))
		return 0;
	/* A task that is being forked has no wait yet. */
	struct off_cpu_thread *thread = find_thread(task);
	if (!thread && !(state_bits(task) & TASK_NEW))
		thread = add_waiting_thread(task, process, state_of(task));
	if (!thread)
		return 0;

	__u64 now = bpf_ktime_get_ns();
	__u64 since = *(volatile __u64 *)&thread->wait.since;
	barrier();
	struct wire_wait wait = thread->wait;
	barrier();
	if (!since || since != *(volatile __u64 *)&thread->wait.since || since > now ||
	    since == thread->announced ||
	    (now - since < control.shortest_announced && !wait.began_earlier))
		return 0;

	struct scratch *scratch = take_scratch();
	if (!scratch) {
		control.unannounced++;
		return 0;
	}
	struct wait_record *record = begin_record(scratch, task, &wait, now);
	record->header.kind = OFF_CPU_WAIT_OPEN;
	record->thread_pointer = thread_pointer(task);
	record->epoch = process->epoch;
	if (wait.stack == DEPARTURE_STACK_MISSING && !find_user_registers(task, &record->registers))
		record->wait.stack = DEPARTURE_STACK_NONE;
	/* The mark comes first, so that the end of an announced wait is always sent. */
	thread->announced = since;
	if (!send_wait(context, task, record)) {
		thread->announced = 0;
		control.unannounced++;
	}
	release_scratch(scratch);
	return 0;
}
