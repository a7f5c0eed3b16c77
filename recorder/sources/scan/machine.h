/* What the scan must know about one architecture's frames and threads. */
#pragma once

#include "recorder/targets/binary.h"
#include "recorder/targets/ptrace/registers.h"

#ifdef __x86_64__
enum {
	RED_ZONE = 128, /* a function may use so many bytes below the stack pointer */
	FURTHER_KEPT_REGISTERS = 4, /* r12 to r15 */
	LONGEST_CALL = 7, /* in bytes, without prefixes */

	/* A thread's pointer is the address of its descriptor. glibc's has these offsets. */
	DESCRIPTOR_ALIGNMENT = 64,
	DESCRIPTOR_DTV = 8,
	DESCRIPTOR_SELF = 16,
	DESCRIPTOR_LIST = 0x2c0,
	DESCRIPTOR_TID = 0x2d0,
	MUSL_DESCRIPTOR_NEXT = 24,
	DESCRIPTOR_SIZE = 2560, /* at most, in any C library */
};
#endif

/* The registers of one frame, as far as they outlast a call. */
struct frame_registers {
	struct unwind_registers unwound;
	uint64_t further[FURTHER_KEPT_REGISTERS];
	bool are_exact; /* every step so far had CFI that told of all of them */
};

enum { KEPT_REGISTERS = FURTHER_KEPT_REGISTERS + 2 };

struct frame_registers frame_registers_of(const struct registers *registers);

/* Moves to the caller. The code is in `binary`, loaded at `bias`, or in none. */
enum unwind_result frame_registers_step(struct frame_registers *registers, struct binary *binary,
					uint64_t bias, unwind_read_word *read, void *stack);

/* Whether these bytes of code may end with a call. */
bool code_ends_with_call(const uint8_t code[LONGEST_CALL]);

void frame_registers_list(const struct frame_registers *registers, uint64_t kept[KEPT_REGISTERS]);
