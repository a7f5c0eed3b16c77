/*
 * Targets that are not listed beforehand: every process (-a), or those of a cgroup.
 *
 * The BPF programs put such a process into their map, and the recorder adopts it from there. With
 * -a it does so at the process's first event, so that those that only sleep cost nothing.
 */
#pragma once

#include "recorder/targets/targets.h"

/* The id by which the kernel knows the cgroup at this path. */
MUST_CHECK struct error *scope_find_cgroup(const char *path, uint64_t *id);

/* Starts to watch the machine, and attaches to the processes that are in the cgroup. */
MUST_CHECK struct error *scope_begin(struct targets *targets);

/* Adopts the processes that have entered the cgroup since the last call. */
MUST_CHECK struct error *scope_update(struct targets *targets);

/*
 * A watcher's hook for any kind of target, after forks before `time` have gone unreported. It
 * adopts the children that still run, and removes the others from the BPF map.
 */
MUST_CHECK struct error *scope_recover(void *targets, uint64_t time);

/* Adopts the process if it was a target at `time` and is not known. This is a watcher's hook. */
MUST_CHECK struct error *scope_adopt(void *targets, uint32_t pid, uint64_t time, bool code_is_gone);

/* Finds the image that had this pid at `time`, and adopts it if need be. *process may be NULL. */
MUST_CHECK struct error *scope_find_process(struct targets *targets, uint32_t pid, uint64_t time,
					    struct process **process);
