/* Recognises CPython in a binary, with no more than its dynamic symbols. */
#pragma once

#include "common/python/layout.h"
#include "recorder/targets/binary.h"

enum { PYTHON_MAX_LOOP_PARTS = 8 };

struct python_binary {
	uint32_t module; /* in the catalog */
	uint32_t version; /* as python_identify gives it */
	bool is_known; /* so the rest is valid */
	struct python_layout layout;
	uint64_t runtime; /* the address of _PyRuntime */
	/* The loop that executes bytecode, and the parts of it that the compiler has put elsewhere.
	 */
	struct python_loop_part {
		uint64_t start;
		uint64_t size;
	} loop[PYTHON_MAX_LOOP_PARTS];
};

/* *python is NULL unless the binary has CPython, and lives as long as the binary. */
MUST_CHECK struct error *binary_python(struct binary *binary, const struct python_binary **python);

bool python_loop_has(const struct python_binary *python, uint64_t address);
