/* What each architecture's function_code_read uses to follow a function from part to part. */
#pragma once

#include "recorder/uprobes/code.h"

/* A function's main body, its cold part, or a function that one of those jumps to. */
struct part {
	uint64_t start;
	uint64_t size;
};

struct reading {
	struct binary *binary;
	struct function_code *code;
	VECTOR(struct part) parts; /* it grows while they are read */
};

void reading_deinit(struct reading *reading);

/* Adds the part that holds the address. If that cannot be found, the code is not understood. */
MUST_CHECK struct error *reading_add_part(struct reading *reading, uint64_t address);

/* Adds the exit, unless its callee is in the same binary and can be followed. */
MUST_CHECK struct error *reading_add_tail_call(struct reading *reading, struct function_exit exit);

/* `exit` is what the jump is if it leaves the binary's code, with the callee of a PLT stub. */
MUST_CHECK struct error *reading_add_jump(struct reading *reading, struct part part,
					  struct function_jump jump, struct function_exit exit);

/* Fills in `stands_for`, once all parts are read. */
void reading_finish(struct reading *reading);

/* Where there is CFI for the address, it must agree that the frame is gone. */
bool may_be_frameless(struct binary *binary, uint64_t address);

/* The architecture's: the size of a part that has no FDE or symbol, or 0 if it cannot be told. */
uint64_t measure_unmarked_part(struct binary *binary, uint64_t start);
