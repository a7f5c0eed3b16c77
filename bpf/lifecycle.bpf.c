/* Keeps the map of traced processes in step with fork, exec and exit. It sends no records. */
#include "bpf/rules_map.h"
#include "bpf/tasks.h"
#include "bpf/thread_times.h"

enum { MAX_CGROUP_LEVELS = 64 };

/* Lists the task's process if it is in the traced cgroup, or in one below that. */
static __always_inline void notice_entry(struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int level = 0; BPF_CORE_READ(cgroup, kn, id) != settings.cgroup; level++) {
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
		if (!cgroup || level == MAX_CGROUP_LEVELS)
			return;
	}
	__u32 pid = task_pid(task);
	struct wire_totals *shared = totals();
	if (!pid || !shared)
		return;
	list_process(pid, bpf_ktime_get_ns(), BPF_NOEXIST);
	shared->any_entered = true;
}

/* The third argument is the task, which has moved already. */
SEC("tp_btf/cgroup_attach_task")
int follow_cgroup(const __u64 *arguments)
{
	notice_entry((struct task_struct *)arguments[2]);
	return 0;
}

/* The arguments are the parent and the child. */
SEC("tp_btf/sched_process_fork")
int follow_fork(const __u64 *arguments)
{
	struct task_struct *child = (struct task_struct *)arguments[1];
	if (child->pid != child->tgid)
		return 0;

	/* The pid may be reused, and still have the entry of a process that has exited. */
	__u32 pid = task_pid(child);
	if (!traced_process((struct task_struct *)arguments[0])) {
		if (bpf_map_lookup_elem(&reel_processes, &pid))
			bpf_map_delete_elem(&reel_processes, &pid);
		if (settings.cgroup)
			notice_entry(child);
		return 0;
	}
	list_process(pid, 0, BPF_ANY);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int follow_exec(const __u64 *arguments)
{
	struct wire_process *process = traced_process((struct task_struct *)arguments[0]);
	if (process) {
		process->epoch++;
		process->code_pages = 0;
		process->main_thread = MAIN_THREAD_RUNS;
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int follow_exit(const __u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct wire_process *process = traced_process(task);
	if (!process)
		return 0;

	bool whole_group = task->signal->flags & SIGNAL_GROUP_EXIT;
	if (task->pid == task->tgid)
		process->main_thread =
			whole_group ? MAIN_THREAD_ENDED_WITH_ALL : MAIN_THREAD_LEFT_EARLY;
	if (task->signal->live.counter == 0) {
		process->exit_status =
			whole_group ? task->signal->group_exit_code : task->exit_code;
		process->exited = true;
	}
	return 0;
}
