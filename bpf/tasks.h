/* Who a task is in the recorder's pid namespace, and whether it is traced. */
#pragma once

#include "bpf/shared.h"

enum { MAX_PID_NAMESPACE_LEVELS = 32 };

/* 0 if the task is outside the recorder's namespace. */
static __noinline __u32 number_in_namespace(struct pid *pid)
{
	__u32 deepest = BPF_CORE_READ(pid, level);
	struct upid *number = (void *)pid + bpf_core_field_offset(pid->numbers);
	for (__u32 level = 0; level <= deepest && level <= MAX_PID_NAMESPACE_LEVELS; level++) {
		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
		number = (void *)number + bpf_core_type_size(struct upid);
	}
	return 0;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return settings.pid_namespace
		       ? number_in_namespace(KERNEL_FIELD(task, group_leader, thread_pid))
		       : KERNEL_FIELD(task, tgid);
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return settings.pid_namespace ? number_in_namespace(KERNEL_FIELD(task, thread_pid))
				      : KERNEL_FIELD(task, pid);
}

/* The epoch starts from the clock, so that it differs from an earlier process's with this pid. */
static __always_inline __u32 first_epoch(void)
{
	return bpf_ktime_get_ns() >> 10;
}

/* This CPU's count of the programs that are adding to the map of processes. */
static __always_inline __u64 *listers_on_cpu(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&reel_listers, &zero);
}

/* On Linux 5.10 an NMI would wait for ever for a map's lock that its own CPU holds. */
static __always_inline bool may_hold_process_lock(void)
{
	const __u64 *listers = LEGACY && settings.all_processes ? listers_on_cpu() : 0;
	return listers && *listers;
}

/* `how` is BPF_ANY to replace an entry, else BPF_NOEXIST. */
static __noinline void list_process(__u32 pid, __u64 entered_at, __u64 how)
{
	enum { E2BIG = 7 };

	struct wire_process process = { .epoch = first_epoch(), .entered_at = entered_at };
	__u64 *listers = listers_on_cpu();
	if (pid == settings.recorder_pid || !listers)
		return;
	__sync_fetch_and_add(listers, 1);
	int result = (int)bpf_map_update_elem(&reel_processes, &pid, &process, how);
	__sync_fetch_and_add(listers, -1);
	struct wire_totals *shared = result == -E2BIG ? totals() : 0;
	if (shared)
		shared->any_unlisted = true;
}

/*
 * NULL unless the task's process is traced. Where all are, pid 0 stands for the idle tasks and for
 * those outside the recorder's namespace.
 */
static __always_inline struct wire_process *traced_process(struct task_struct *task)
{
	__u32 pid = task_pid(task);
	if (settings.all_processes && !bpf_map_lookup_elem(&reel_processes, &pid))
		list_process(pid, 0, BPF_NOEXIST);
	return bpf_map_lookup_elem(&reel_processes, &pid);
}
