/* The types of registers.h and waits.h for x86-64. */
#pragma once

#include <stdint.h>

/* As PTRACE_GETREGS lays them out. */
struct registers {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax;
	uint64_t rip, cs, flags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

#define STUB_REACH UINT64_MAX

/* A system call keeps all vector registers, and the general ones tell all about a wait. */
struct kept_vectors {
};
struct cut_wait {
};
