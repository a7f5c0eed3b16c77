/* The constants of machine.h for x86-64. A thread's pointer is the address of its descriptor. */
#pragma once

enum {
	FIRST_FURTHER_REGISTER = 12,
	FURTHER_KEPT_REGISTERS = 4, /* r12 to r15 */
	KEPT_REGISTERS = FURTHER_KEPT_REGISTERS + 2,
	LONGEST_CALL = 7, /* without prefixes */

	STORAGE_DIRECTION = -1,
	DESCRIPTOR_ALIGNMENT = 64,
	DESCRIPTOR_MARK = 16,
	DESCRIPTOR_MARKED = 0,
	DESCRIPTOR_LIST = 0x2c0,
	DESCRIPTOR_TID = 0x2d0,
	MUSL_DESCRIPTOR_PREVIOUS = 16,
};
