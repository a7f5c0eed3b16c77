/*
 * Watches the targets fork, exec, map code and exit, through perf's side-band records.
 *
 * The records are stamped and ordered by the kernel, so even a process that is gone by the time
 * they are read has its code named.
 */
#pragma once

#include "recorder/system/poller.h"
#include "recorder/targets/processes.h"

struct watcher;

struct watcher_hooks {
	/* Changes before `time` were missed, so there may be children that are not known. */
	struct error *(*recover)(void *context, uint64_t time);
	/* Where the machine is watched: this process, which may be unknown, forks or has exec'd. */
	struct error *(*adopt)(void *context, uint32_t pid, uint64_t time, bool code_is_gone);
	void *context;
};

MUST_CHECK struct error *watcher_create(struct processes *processes, struct poller *poller,
					struct watcher_hooks hooks, struct watcher **watcher);
void watcher_destroy(struct watcher *watcher);

/* Watches all threads of the process and their descendants, at once or from its next exec. */
MUST_CHECK struct error *watcher_add(struct watcher *watcher, uint32_t pid, bool from_exec);

/* Watches every process instead. Only those that are known or adopted are reported. */
MUST_CHECK struct error *watcher_add_machine(struct watcher *watcher);

/* Reports the changes up to `time` at least, unless that is done or the watcher is NULL. */
MUST_CHECK struct error *watcher_catch_up(struct watcher *watcher, uint64_t time);
