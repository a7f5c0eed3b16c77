/*
 * Runs the agent's rare, deep work on a stack of its own, since the target's may be nearly used up.
 * Signals are blocked meanwhile: a handler would not expect to find itself on that stack.
 */
#pragma once

#include "recorder/agent/engine/session.h"

/* This leaves room for the handler of a fault or of a filter's trap, which cannot be blocked. */
enum { SPARE_STACK_SIZE = 32 << 10 };

/* `stack` has SPARE_STACK_SIZE bytes. Under a seccomp filter, the function is simply called. */
void run_on_stack(void (*function)(void *), void *argument, char *stack);

/* The same on the process's one spare stack, or on the caller's own while that is in use. */
void run_on_spare_stack(void (*function)(void *), void *argument);
