/* What the instruction before a `retaa` or `retab` does. The kernel refuses to probe those two. */
#pragma once

#include <linux/types.h>

union early_exit {
	__u32 bits;
	struct {
		__u32 frame_words : 20; /* by which it raises the stack pointer */
		__u32 result : 5; /* the register that it copies to x0 */
		/* 1 or 2 if it pops the register as its first or second word, and else 0. */
		__u32 fp_word : 2;
		__u32 lr_word : 2;
	};
};
