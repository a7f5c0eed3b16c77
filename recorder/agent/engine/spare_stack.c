#include "recorder/agent/engine/spare_stack.h"

#include <signal.h>

static alignas(64) char spare_stack[SPARE_STACK_SIZE];

/* Without a `stack`, it takes the spare one. */
void run_on_stack(void (*function)(void *), void *argument, char *stack)
{
	if (session.confined) {
		function(argument);
		return;
	}
	uint64_t blocked = ~(1ULL << (SIGSEGV - 1) | 1ULL << (SIGBUS - 1) | 1ULL << (SIGSYS - 1));
	uint64_t before = 0;
	SYSTEM_CALL(rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof(before));
	if (stack) {
		call_with_stack(argument, function, stack + SPARE_STACK_SIZE);
	} else if (REPLACE(own.uses_spare_stack, 0, 1)) {
		call_with_stack(argument, function, spare_stack + SPARE_STACK_SIZE);
		STORE(own.uses_spare_stack, 0);
	} else {
		function(argument);
	}
	SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
}

void run_on_spare_stack(void (*function)(void *), void *argument)
{
	run_on_stack(function, argument, NULL);
}
