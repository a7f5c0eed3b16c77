/* The constants of machine.h for x86-64. */
#pragma once

enum {
	FIRST_FURTHER_REGISTER = 12,
	FURTHER_KEPT_REGISTERS = 4, /* r12 to r15 */
	KEPT_REGISTERS = FURTHER_KEPT_REGISTERS + 2,
	LONGEST_CALL = 7, /* without prefixes */
};
