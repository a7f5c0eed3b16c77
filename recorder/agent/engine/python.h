/*
 * Adds the Python frames of the calling thread to its native stack.
 *
 * The interpreter is read only while its code is on that stack, so it cannot be unloaded meanwhile.
 * The frames are the thread's own, and no other thread changes them, with or without the GIL.
 */
#pragma once

#include "recorder/agent/engine/python_path.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/engine/walk.h"

/* A module with CPython in it. Once `version` is set, only the first and the last member change. */
struct interpreter {
	uint64_t version; /* the last code_version under which it was seen to be loaded */
	uint64_t start;
	uint64_t end;
	struct link_map symbols; /* only what symbol_find reads */
	const uint8_t *(*own_thread_state)(void);
	const void *const *finalizing;
	struct python_layout layout;
	bool refuses_hooks; /* of --python-objects */
};

static inline bool interpreter_has(const struct interpreter *python, uintptr_t code)
{
	return code - python->start < python->end - python->start;
}

enum { PYTHON_DESCRIBED_SLOTS = 4096 };

struct python_workspace {
	/* By stack slot: the number of the interpreter that the stack has frames of, or 0. */
	uint8_t interpreters[MANY_STACK_SLOTS];
	uint64_t described[PYTHON_DESCRIBED_SLOTS]; /* words, mixed with the walk's seed */
	bool has_sent_native; /* for this event: a JIT's frames in it may have new names */
	uint32_t uncounted_frames; /* that it has walked, and not told the recorder of */
	struct python_path path;
	uint64_t words[PYTHON_MAX_FRAMES];
	struct python_place place;
};

/* Stays 0 in a process without Python. */
extern HIDDEN uint32_t interpreter_count;

/* To be called before a rule of the module is first used under that code version. */
void python_notice_module(const struct code_module *module, uint64_t version);

/* To be called when the walk's path, of that depth, has been sent into a slot. */
void python_notice_stack(struct writer *writer, uint32_t slot, uint32_t depth);

/*
 * Returns the slot for the native stack in `slot` with its Python frames, or -1 if the ring has no
 * room.
 */
int python_extend_stack(struct writer *writer, int slot);
