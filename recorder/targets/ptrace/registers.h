/* What the recorder must know about one architecture in order to work on a stopped thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
/* As PTRACE_GETREGS lays them out. */
struct registers {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax;
	uint64_t rip, cs, flags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};
#endif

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

/*
 * A stop makes some calls fail with EINTR. This has the kernel restart those that wait without a
 * time limit, and returns whether it has changed the registers.
 */
bool registers_hide_stop(struct registers *registers);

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

enum { SYSTEM_CALL_STUB_SIZE = 168 };

void stub_make(uint8_t stub[SYSTEM_CALL_STUB_SIZE], const struct registers *original,
	       uint64_t signal_mask);
void registers_enter_stub(struct registers *registers, uint64_t stub, enum stub_entry entry,
			  long number, const uint64_t arguments[6]);
