/*
 * The C++ types of objects with a vtable. A name is read from its ELF file and never from the
 * target's memory, so that no chance pointer can bring the target's data into a trace.
 */
#pragma once

#include "common/intern.h"
#include "common/map.h"
#include "recorder/sources/scan/subject.h"

struct types {
	const struct subject *subject;
	struct string_table names; /* the symbols of the types' names; the first is "" */
	struct map vtables; /* from an address to what it is as a vtable */
};

struct vtable {
	uint32_t type; /* in `names`; 0 if it is no vtable */
	uint32_t offset; /* of its pointer in the whole object */
};

MUST_CHECK struct error *types_init(struct types *types, const struct subject *subject);
void types_deinit(struct types *types);

/* What a word is as the pointer to a vtable. */
MUST_CHECK struct error *types_find(struct types *types, uint64_t word, struct vtable *vtable);
