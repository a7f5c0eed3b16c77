/*
 * Records threads' stacks, which libc maps by itself, as mappings.
 *
 * A stack lives from pthread_create until its thread has exited and has been joined or detached.
 * One that glibc then keeps for the next thread is no more a leak than a freed block is.
 */
#pragma once

#include <stdint.h>

/* Each thread has this in its own storage. */
struct thread_stack {
	void *(*routine)(void *);
	uintptr_t address; /* 0 if the stack is not recorded */
	uint64_t size;
	uint32_t gate; /* the thread waits here until its creator has filled this in */
	uint32_t fate;
};

/* The calling thread is exiting. */
void thread_stack_notice_exit(void);
