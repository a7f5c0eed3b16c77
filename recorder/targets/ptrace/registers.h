/*
 * What the recorder must know about one architecture in order to work on a stopped thread.
 *
 * An architecture implements all of this, and waits.h. Its registers.h defines struct registers,
 * struct kept_vectors, and STUB_REACH, the farthest that a stub can be from its thread's code.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "recorder/targets/ptrace/arch/x86_64/registers.h"
#elif defined(__aarch64__)
#include "recorder/targets/ptrace/arch/aarch64/registers.h"
#endif

/* The kernel's results for a call that is to be made again, which no program ever sees. */
enum { RESTART = 512, RESTART_ALWAYS, RESTART_WITHOUT_HANDLER, RESTART_FROM_BLOCK = 516 };

bool registers_get(uint32_t tid, struct registers *registers);
bool registers_set(uint32_t tid, const struct registers *registers);

uint64_t registers_ip(const struct registers *registers);
uint64_t registers_sp(const struct registers *registers);
uint64_t registers_thread_pointer(const struct registers *registers);
int64_t registers_result(const struct registers *registers);
void registers_jump(struct registers *registers, uint64_t ip);

/* Whether the thread has stopped at the end of a system call, which may be restarted. */
bool registers_are_in_call(const struct registers *registers);

/* Whether it has stopped in a wait: in a system call that the stop has cut short. */
bool registers_are_waiting(const struct registers *registers);

/* For a thread that is about to exit: whether it has asked to end only itself. */
bool registers_end_only_thread(const struct registers *registers);

/* Copies as many words of a stopped thread's vector registers as fit, and returns their number. */
size_t registers_get_vectors(uint32_t tid, uint64_t *words, size_t capacity);

/* Saves what a system call would destroy. False if the thread cannot make one without harm. */
bool registers_keep_vectors(uint32_t tid, struct kept_vectors *kept);
void registers_restore_vectors(uint32_t tid, const struct kept_vectors *kept);

/*
 * Whether the word at `index` of a copy of a stack is the instruction pointer in a signal frame.
 */
bool stack_has_signal_frame(const uint64_t *words, size_t count, size_t index);

/*
 * The stub makes one system call, and then puts the thread back as it was, without any help. Two of
 * its ways in close a descriptor first, so that none is left behind if the recorder dies.
 */
enum stub_entry {
	STUB_PLAIN,
	STUB_OPENS, /* the call's result is a descriptor */
	STUB_MAPS, /* its fifth argument is one */
};

enum { SMALLEST_STUB = 168, LARGEST_STUB = 2048 };

/* A stub also holds the vectors that it has to restore. The size is a multiple of 8. */
size_t stub_size(const struct kept_vectors *vectors);

static inline bool stub_reaches(uint64_t stub, uint64_t ip)
{
	return (stub > ip ? stub - ip : ip - stub) < STUB_REACH;
}

/* For a stub at that address. False if the thread's code is out of its reach. */
bool stub_make(uint8_t *stub, uint64_t address, const struct registers *original,
	       const struct kept_vectors *vectors, uint64_t signal_mask);
void registers_enter_stub(struct registers *registers, uint64_t stub, enum stub_entry entry,
			  long number, const uint64_t arguments[6]);
