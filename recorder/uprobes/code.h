/*
 * Reads a function's machine code to find where to probe it.
 *
 * Probes on a function's exit instructions leave its return address alone. A return probe replaces
 * that address, which breaks exceptions, fibers and stacks that move.
 *
 * An architecture supplies function_code_read, with the help of reading.h, and the functions of
 * cheap_probes.h. It must know which instructions its kernel emulates, refuses or gets wrong.
 */
#pragma once

#include "recorder/targets/binary.h"

struct function_exit {
	uint64_t address;
	enum {
		EXIT_RETURN,
		EXIT_TAIL_CALL, /* a jump into another module or unreadable code, or by a pointer */
		EXIT_CONDITIONAL_TAIL_CALL,
	} kind;
	const char *callee; /* of a tail call, or NULL if only running it would tell */
	bool is_refused; /* no probe may stand on it, but find_early_exits may know another place */
	bool is_also_entry; /* a call may come to it without passing the entry, and does nothing
			       then */
};

/* A jump whose target is written in it. */
struct function_jump {
	uint64_t address;
	uint64_t next; /* the address after it */
	uint64_t target;
};

/*
 * Addresses are the binary's own. At the entry and at each exit, the stack pointer is what it was
 * when the call began.
 */
struct function_code {
	uint64_t start;
	/* An instruction at or near the start that the kernel can emulate rather than step over. */
	uint64_t entry;
	VECTOR(struct function_exit) exits; /* of the functions that it jumps to, too */
	VECTOR(struct function_jump) jumps; /* likewise */
	bool has_computed_jump; /* such as a switch, so `jumps` is not all that leads into its code
				 */
	/* The function of another module to which this one only jumps, or NULL. */
	const char *stands_for;
	bool restarts; /* a jump can lead to its start, so one call may pass the entry again */
	bool is_refused; /* no probe may stand on its entry */
	bool enters_too_late; /* by its entry, it has overwritten the register of an argument */
	bool understood; /* if not, exits may be missing */
};

void function_code_deinit(struct function_code *code);

MUST_CHECK struct error *function_code_read(struct binary *binary, uint64_t address,
					    struct function_code *code);
