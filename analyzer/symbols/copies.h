/* Copies frames and calls from one trace's tables to others, which outlive that trace. */
#pragma once

#include "analyzer/symbols/symbols.h"
#include "common/map.h"

MUST_CHECK struct error *copy_string(struct catalog *to, const struct catalog *from, uint32_t *id);

/* These replace the id with the copy's. A frame is copied without its location. */
MUST_CHECK struct error *copy_module(struct catalog *to, const struct catalog *from, uint32_t *id);
MUST_CHECK struct error *copy_location(struct catalog *to, const struct catalog *from,
				       uint32_t *id);
MUST_CHECK struct error *copy_frame(struct catalog *to, const struct catalog *from, uint32_t module,
				    uint32_t *id);

/* Compilers name the copies and the pieces that they make of a function after it. */
size_t length_without_suffix(const char *name);

/*
 * Copies calls so that builds match: a function loses its suffix, and is one function in all
 * modules of one file name. Set the first three members and zero the rest.
 */
struct call_copier {
	struct symbols *to;
	const struct symbols *from;
	struct map *modules; /* the first with each name in `to`; it lasts as long as that */
	/* The copies, plus one: */
	id_list places;
	id_list calls;
	id_list pending;
};

MUST_CHECK struct error *copy_call(struct call_copier *copier, uint32_t *id);
void call_copier_deinit(struct call_copier *copier);
