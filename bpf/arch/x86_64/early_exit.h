/* What is left to do between a function's last branch and its return. */
#pragma once

#include <linux/types.h>

enum {
	EARLY_EXIT_ALWAYS = 16, /* the branch has no condition */
	EARLY_EXIT_MAX_WORDS = (1 << 12) - 1,
	EARLY_EXIT_MAX_SLOT = (1 << 4) - 1,
};

/* Conditions and registers have the numbers that the machine's instructions give them. */
union early_exit {
	__u32 bits;
	struct {
		__u32 condition : 5; /* the call returns if this does not hold */
		__u32 result : 4; /* the register that holds it */
		__u32 frame_words : 12; /* from the stack pointer up to the return address */
		/* How many words below that the caller's register is saved, or 0 if it is not. */
		__u32 fp_slot : 4;
		__u32 bx_slot : 4;
	};
};
