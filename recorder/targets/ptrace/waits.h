/*
 * Keeps a stop from showing in the system call that it has cut short. Each architecture implements
 * this, and defines struct cut_wait, which starts zeroed.
 *
 * Some of these functions have the thread enter its call again. They then return true, and its next
 * stops are for wait_go_on. It runs none of its own code meanwhile.
 */
#pragma once

#include "recorder/targets/ptrace/registers.h"
#include "recorder/targets/ptrace/tracee.h"

/* Every architecture has this number for it. Headers before Linux 5.11 have none. */
enum { EPOLL_PWAIT2 = 441 };

/* For a seized thread, right before it is interrupted. */
void wait_note(struct cut_wait *wait, uint32_t tid);

/* A stop makes some calls fail with EINTR. This restarts those that wait without a time limit. */
bool wait_hide_stop(struct cut_wait *wait, uint32_t tid, struct registers *registers);

/* Before a thread is borrowed: makes its registers tell how its call is to be restarted. */
bool wait_set_aside(struct cut_wait *wait, uint32_t tid, const struct registers *registers);

/* Once it has them back: lets the kernel decide again whether a signal ends the call. */
bool wait_take_up(struct cut_wait *wait, uint32_t tid, const struct registers *registers);

/* Returns true if it has resumed the thread. If not, the stop is the caller's to handle. */
bool wait_go_on(struct cut_wait *wait, uint32_t tid, struct stop stop);
