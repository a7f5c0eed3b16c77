/* What an architecture supplies to guess.c. */
#pragma once

#include "common/macros.h"
#include "recorder/agent/patches/guess.h"
#include "recorder/agent/patches/instruction.h"

enum progress { PATH_GOES_ON, PATH_RETURNS, PATH_FAILS };

static inline struct guessed_value plus(struct guessed_value value, int64_t offset)
{
	return (struct guessed_value){ value.origin, (int32_t)(value.offset + offset) };
}

bool guess_decode(struct unwind_module *module, uint64_t address, struct instruction *instruction);

/* A caller's address is the last byte of its call. */
bool guess_is_end_of_call(struct unwind_module *module, uint64_t address);

/* So is that of a thread which is in a system call, or else it is the next instruction's. */
bool guess_is_end_of_system_call(struct unwind_module *module, uint64_t address);

/* Takes the path over the instruction at the address, apart from where it leads. */
enum progress guess_follow(struct unwind_module *module, uint64_t address,
			   const struct instruction *instruction, struct guessed_path *path);

/* The path has come to a return, or to a jump to another module's function. */
bool guess_conclude(const struct guessed_path *path, struct unwind_rule *rule);

/*
 * Whether a call returns here in musl's code that starts a program or a thread. That calls main or
 * the thread's function through a pointer, and passes the result to a function that never returns.
 */
bool guess_is_in_musl_start(struct unwind_module *module, uint64_t address);
