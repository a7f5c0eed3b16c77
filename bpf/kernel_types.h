/*
 * The few members of kernel types that the programs read. libbpf relocates them to the running
 * kernel's layout, so the build does not depend on the kernel that it happens on.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

struct ns_common {
	unsigned int inum;
} RELOCATED;

struct pid_namespace {
	struct ns_common ns;
} RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
} RELOCATED;

struct pid {
	unsigned int level;
	struct upid numbers[];
} RELOCATED;

struct xol_area {
	unsigned long vaddr;
} RELOCATED;

struct uprobes_state {
	struct xol_area *xol_area;
} RELOCATED;

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
} RELOCATED;

struct uprobe_task {
	unsigned long vaddr; /* of the probe whose instruction is being stepped over */
	unsigned long xol_vaddr; /* of that instruction's copy */
	struct return_instance *return_instances;
} RELOCATED;

struct kmem_cache {
	unsigned int object_size;
	const char *name;
} RELOCATED;

struct page {
	unsigned long compound_head; /* in a later page of a block: the first one, plus 1 */
	struct kmem_cache *slab_cache; /* until Linux 5.17 gave slabs a type of their own */
} RELOCATED;

struct slab {
	struct kmem_cache *slab_cache;
} RELOCATED;

struct mm_struct {
	unsigned long start_code;
	unsigned long start_stack;
	unsigned long exec_vm;
	struct uprobes_state uprobes_state;
} RELOCATED;

typedef struct {
	int counter;
} RELOCATED atomic_t;

enum { SIGNAL_GROUP_EXIT = 4 };

struct signal_struct {
	atomic_t live;
	int group_exit_code;
	unsigned int flags;
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct xarray {
	void *xa_head;
} RELOCATED;

struct xa_node {
	unsigned char shift;
	void *slots[64];
} RELOCATED;

struct idr {
	struct xarray idr_rt;
} RELOCATED;

struct ipc_ids {
	struct idr ipcs_idr;
} RELOCATED;

struct ipc_namespace {
	struct ipc_ids ids[3];
} RELOCATED;

struct nsproxy {
	struct ipc_namespace *ipc_ns;
} RELOCATED;

struct kern_ipc_perm {
	int id;
} RELOCATED;

struct shmid_kernel {
	struct kern_ipc_perm shm_perm;
	unsigned long shm_segsz;
} RELOCATED;

enum { PF_EXITING = 4, PF_KTHREAD = 0x200000 };

enum {
	TASK_RUNNING = 0,
	TASK_UNINTERRUPTIBLE = 2,
	TASK_STOPPED = 4,
	TASK_TRACED = 8,
	TASK_NOLOAD = 0x400, /* with TASK_UNINTERRUPTIBLE: a kernel thread that has no work */
	TASK_NEW = 0x800,
};

struct vm_struct {
	unsigned long size;
	unsigned int nr_pages;
} RELOCATED;

struct sched_entity {
	__u64 sum_exec_runtime;
} RELOCATED;

struct task_struct {
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier): the kernel's name */
	void *stack;
	struct vm_struct *stack_vm_area;
	unsigned int flags;
	char comm[16];
	int on_cpu;
	struct sched_entity se;
	struct uprobe_task *utask;
	struct css_set *cgroups;
	int pid;
	int tgid;
	int exit_code;
	unsigned long nvcsw; /* voluntary switches */
	unsigned long nivcsw;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct signal_struct *signal;
	struct nsproxy *nsproxy;
} RELOCATED;

struct bpf_iter__task {
	struct task_struct *task; /* NULL after the last */
} RELOCATED;
