/*
 * What the scan must know about one architecture's frames and pointers.
 *
 * An architecture implements the functions here but frame_registers_step, and its machine.h has:
 * - the registers that outlast a call, of which the further ones are those that no rule follows.
 * DWARF numbers those in a row;
 * - LONGEST_CALL, in bytes.
 */
#pragma once

#include "recorder/targets/binary.h"
#include "recorder/targets/ptrace/registers.h"

#if defined(__x86_64__)
#include "recorder/sources/scan/arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "recorder/sources/scan/arch/aarch64/machine.h"
#endif

/* The registers of one frame, as far as they outlast a call. */
struct frame_registers {
	struct unwind_registers unwound;
	uint64_t further[FURTHER_KEPT_REGISTERS];
	bool are_exact; /* every step so far had CFI that told of all of them */
};

struct frame_registers frame_registers_of(const struct registers *registers);

/* Moves to the caller. The code is in `binary`, loaded at `bias`, or in none. */
enum unwind_result frame_registers_step(struct frame_registers *registers, struct binary *binary,
					uint64_t bias, unwind_read_word *read, void *stack);

/* Whether these bytes of code may end with a call. */
bool code_ends_with_call(const uint8_t code[LONGEST_CALL]);

void frame_registers_list(const struct frame_registers *registers, uint64_t kept[KEPT_REGISTERS]);

/* Whether a step by the rule gives the caller's values of all registers that rules follow. */
bool rule_restores_registers(struct unwind_rule rule);

/* The mask that takes a tag and a signature off a pointer. */
uint64_t pointer_address_bits(void);
