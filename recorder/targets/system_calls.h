/* What the launcher must know about one architecture's system calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>

/* Whether the main thread, which has stopped in this call, has its thread-local storage after it.
 */
bool system_call_sets_up_thread(uint32_t tid, const struct __ptrace_syscall_info *call);
