/* What a gate has to do, and the two functions with which an architecture writes that as code. */
#pragma once

#include "recorder/agent/injection/layout.h"

/* Arguments are given by their index. A gate that has nothing to check sends all to the agent. */
struct gate_plan {
	uint32_t undoing; /* as in struct moved_code */
	const uint32_t *watched; /* the values of the first argument that go to the agent */
	size_t watched_count;
	bool filters; /* a call goes to the agent if the filter has its block, which is `first` */
	bool draws; /* and so does one that is sampled. The others are noted in the thread's line */
	bool notes_arguments;
	uint8_t first; /* after the heap, if the function takes one */
	uint8_t size;
	uint8_t factor; /* of the size, or 0 if it has none */
	const struct gate_line *lines;
};

/* Checks are written twice: the first pass measures how far before the moved code they start. */
struct assembly {
	uint8_t *bytes;
	size_t at; /* in the patch */
};

static inline void put(struct assembly *code, const void *bytes, size_t size)
{
	if (code->bytes)
		memcpy(code->bytes + code->at, bytes, size);
	code->at += size;
}

#define PUT_32(code, value) put(code, &(uint32_t){ value }, 4)
#define PUT_64(code, value) put(code, &(uint64_t){ value }, 8)
#define IN_PATCH(member) offsetof(struct injected_patch, member)
#define IN_LINE(member) offsetof(struct gate_line, member)

/* The places in the patch at which each check leaves for the agent. */
struct gate_exits {
	size_t from_draw;
	size_t from_filter;
	size_t direct;
};

/* Writes the ways to the patch's shortcut or to the thunk, and sets its `stub`. */
struct gate_exits gate_put_exits(struct assembly *code, struct injected_patch *patch,
				 uint64_t address, const struct gate_line *lines);

/* A call that passes the checks runs on past their end. If none is written, `direct` is the gate.
 */
void gate_put_checks(struct assembly *code, const struct gate_plan *plan,
		     const struct gate_exits *exits);
