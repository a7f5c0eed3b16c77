/*
 * A set-associative cache that recognises a busy thread's frequent stacks without unwinding.
 *
 * From the same instruction and stack pointer, a walk finds the same frames if the words that it
 * depends on are the same. Comparing those is quick, since no load waits for another.
 */
#pragma once

#include "recorder/agent/engine/session.h"

enum { SHORTCUT_SET_BITS = 6, SHORTCUT_WAYS = 4, SHORTCUT_WORDS = 96 };

/* Words are compared so many at a time, and their count is a multiple of this. */
enum { SHORTCUT_STEP = 4 };

struct shortcut {
	uint64_t hash; /* of the stack */
	uint64_t fp;
	bool needs_fp;
	uint16_t count;
	uint16_t places[SHORTCUT_WORDS]; /* in words from the stack pointer, innermost first */
	uint64_t words[SHORTCUT_WORDS];
};

struct shortcuts {
	struct shortcut_set {
		struct {
			uint64_t ip;
			uint64_t sp;
		} starts[SHORTCUT_WAYS];
	} sets[1 << SHORTCUT_SET_BITS];
	struct shortcut entries[1 << SHORTCUT_SET_BITS][SHORTCUT_WAYS];
	uint32_t offers;
};

static inline size_t shortcut_set_of(uint64_t ip, uint64_t sp)
{
	return (ip ^ sp << 13) * 0x9e3779b97f4a7c15 >> (64 - SHORTCUT_SET_BITS);
}

static ALWAYS_INLINE bool shortcut_fits(const struct shortcut *shortcut,
					const struct unwind_registers *registers)
{
	const uint64_t *stack = (const uint64_t *)registers->sp;
	if (shortcut->needs_fp && shortcut->fp != registers->fp)
		return false;
	for (size_t index = 0; index < shortcut->count; index += SHORTCUT_STEP) {
		uint64_t difference = 0;
#pragma GCC unroll 4
		for (size_t part = 0; part < SHORTCUT_STEP; part++)
			difference |= stack[shortcut->places[index + part]] ^
				      shortcut->words[index + part];
		if (difference)
			return false;
	}
	return true;
}

/* All that was offered is on the thread's own stack, so whatever this compares is readable. */
static ALWAYS_INLINE const struct shortcut *shortcuts_find(const struct shortcuts *shortcuts,
							   const struct unwind_registers *registers)
{
	size_t number = shortcut_set_of(registers->ip, registers->sp);
	const struct shortcut_set *set = &shortcuts->sets[number];
	for (int way = 0; way < SHORTCUT_WAYS; way++) {
		if (set->starts[way].sp == registers->sp && set->starts[way].ip == registers->ip &&
		    shortcut_fits(&shortcuts->entries[number][way], registers))
			return &shortcuts->entries[number][way];
	}
	return NULL;
}

void shortcuts_clear(struct shortcuts *shortcuts);

struct walked_frame;

/* Offers a stack to the cache. It must have come up before, and all its frames be reusable. */
void shortcuts_offer(struct shortcuts *shortcuts, const struct walked_frame *path, uint32_t depth);
