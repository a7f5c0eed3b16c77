/* A few bytes of a process's memory that change when a JIT puts other code at some address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WITNESS_SIZE = 64, WITNESSES_AT_ONCE = 256 };

struct code_witness {
	uint64_t addresses[2];
	uint8_t sizes[2];
	uint8_t tolerance; /* so many bytes may change in the same code */
	bool is_read;
	uint8_t bytes[WITNESS_SIZE];
	enum { CODE_UNSEEN, CODE_SAME, CODE_REPLACED } verdict; /* of the latest check */
};

/* The code itself, for a JIT of which nothing more is known. */
struct code_witness code_witness_around(uint64_t address);

/*
 * Reads up to WITNESSES_AT_ONCE of them from the process of thread `tid`, and sets their verdicts.
 * Returns false if that is not allowed.
 */
bool code_witnesses_check(uint32_t tid, struct code_witness *const *witnesses, size_t count);
