/* The constants of machine.h for arm64. */
#pragma once

enum {
	FIRST_FURTHER_REGISTER = 19,
	FURTHER_KEPT_REGISTERS = 10, /* x19 to x28 */
	KEPT_REGISTERS = FURTHER_KEPT_REGISTERS + 1,
	LONGEST_CALL = 4,
};
