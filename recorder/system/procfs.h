/* What /proc tells about a process. A thread's id serves wherever a pid does. */
#pragma once

#include <stdio.h>

#include "common/buffer.h"
#include "common/lists.h"

/* Fails unless /proc numbers processes as the recorder does. */
MUST_CHECK struct error *procfs_check(void);

/* Opens one of the thread's files, such as "maps". NULL with errno set if that fails. */
FILE *procfs_open(uint32_t tid, const char *name);

typedef id_list tid_vector;

MUST_CHECK struct error *procfs_list_processes(tid_vector *pids);

/* Appends the recorder's descriptors but 0. One of them is closed again by then. */
MUST_CHECK struct error *procfs_list_descriptors(id_list *numbers);

/* Appends the threads that have not exited. The error number is ENOENT without such a process. */
MUST_CHECK struct error *procfs_list_threads(uint32_t pid, tid_vector *tids);

/* Translates a tid from the process's own pid namespace to the recorder's, if the thread exists. */
uint32_t procfs_translate_tid(uint32_t pid, uint32_t inner_pid, uint32_t inner_tid);

/* One of the process's threads that has not begun to exit, or 0. */
uint32_t procfs_running_thread(uint32_t pid);

/*
 * Looks in the environment that the program started with. *entry, which starts as NULL, gets a copy
 * of the first that has the prefix. Returns false if the recorder may not look.
 */
bool procfs_find_variable(uint32_t tid, const char *prefix, char **entry);

/* The last number on a line of the status file, such as "PPid". False if there is none. */
bool procfs_status_number(uint32_t tid, const char *key, uint64_t *number);

/* Whether the program is started by a dynamic loader, or is one. */
bool procfs_has_loader(uint32_t tid);

/* Whether the process runs a 32-bit program. */
bool procfs_is_32_bit(uint32_t tid);

/* Whether the thread has begun to exit, or is gone. */
bool procfs_is_exiting(uint32_t tid);

bool procfs_is_runnable(uint32_t tid);

bool procfs_is_kernel_thread(uint32_t tid);

/* The status of a process that has failed or was killed, and has not been waited for. */
bool procfs_exit_status(uint32_t pid, uint32_t *status);

/* Where the program's code starts. It is 0 until an exec has laid out the new program. */
uint64_t procfs_code_start(uint32_t tid);

/* Where the main thread's stack pointer was at the exec. */
uint64_t procfs_stack_start(uint32_t tid);

/* The CPU time of the children that the process has waited for, in nanoseconds, or 0. */
uint64_t procfs_children_time(uint32_t pid);

/* When the thread started, in nanoseconds since 1970 UTC, or 0. */
uint64_t procfs_start_wall_time(uint32_t tid);

/* The thread's name, or "". */
void procfs_read_name(uint32_t tid, char *name, size_t size);

/* Appends the arguments, each ended by a NUL. Nothing is appended once the process has gone. */
void procfs_read_arguments(uint32_t tid, struct buffer *arguments);

/* The parent's pid, or 0 if the process is gone or its parent is outside the namespace. */
uint32_t procfs_parent(uint32_t pid);

/* Whether the process has not exec'd since it was forked. */
bool procfs_is_fork_without_exec(uint32_t pid);

/* The bytes that the arguments took at the exec, or 0 if the recorder may not know. */
uint64_t procfs_room_for_arguments(uint32_t tid);

/* The name of the program's file without its folder, even if that has been deleted; or "". */
void procfs_read_program_name(uint32_t tid, char *name, size_t size);
