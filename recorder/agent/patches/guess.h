/*
 * Guesses the rule for code that has no unwind data, by following its instructions to a return and
 * adding up what they do to the stack. It needs no symbols, and allocates nothing.
 */
#pragma once

#include "common/unwind/rules.h"

/* A value, as the stack pointer or frame pointer at the start plus an offset. A slot is VALUE_KEPT
 * if its register has the value. */
struct guessed_value {
	enum { VALUE_UNKNOWN, VALUE_FROM_SP, VALUE_FROM_FP, VALUE_KEPT } origin;
	int32_t offset;
};

/* How far one way through the code has got. */
struct guessed_path {
	uint64_t address;
	struct guessed_value sp;
	struct guessed_value fp;
	struct guessed_value fp_slot; /* where the frame pointer was last loaded from */
	struct guessed_value other_slot; /* the same for the other register that a rule follows */
	struct guessed_value sp_at_call; /* the highest at any call */
	bool follows_call;
};

enum { GUESS_PATHS = 16, GUESS_TARGETS = 64 };

/* The caller provides the memory, since a target may have little stack left. */
struct guess_workspace {
	struct guessed_path path;
	struct guessed_path waiting[GUESS_PATHS];
	uint32_t targets[GUESS_TARGETS]; /* of the jumps so far: the low bits of their addresses */
	size_t waiting_count;
	size_t target_count;
};

/*
 * The kind is UNWIND_GUESS. Where no return is found, the rule goes by the frame pointer, or is
 * UNWIND_OUTERMOST in musl's start of a program or thread.
 */
struct unwind_rule guess_rule(struct unwind_module *module, uint64_t address,
			      struct guess_workspace *workspace);
