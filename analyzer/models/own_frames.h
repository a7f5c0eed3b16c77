/* Finds the program's own frames in a stack, past standard libraries and allocator wrappers. */
#pragma once

#include "analyzer/models/relays.h"
#include "analyzer/models/script_frames.h"

struct own_frames {
	const struct symbols *symbols;
	const text_list *wrappers; /* the user's patterns */

	/* The rest is private. */
	bool has_python;
	bool has_static_libc; /* some module of another name has one of its functions */
	struct script_frames scripts;
	struct relays relays;
	/* These two keep what has been worked out. */
	VECTOR(struct judged_place {
		uint8_t kind;
		bool is_relay;
		bool is_constructor; /* only of a relay */
	}) places;
	id_list callers; /* by call, plus one */
};

/* It serves the stacks that have been resolved by then. */
MUST_CHECK struct error *own_frames_init(struct own_frames *own, const struct heap *heap,
					 const text_list *wrappers);
/* For stacks without blocks, whose sizes would tell further wrappers. */
MUST_CHECK struct error *own_frames_init_by_names(struct own_frames *own,
						  const struct symbols *symbols,
						  const text_list *wrappers);
void own_frames_deinit(struct own_frames *own);

struct own_title {
	uint32_t call; /* the innermost own frame, or else the whole call */
	/* The last named frame that only its behaviour made a wrapper, or one of a Python package.
	 */
	uint32_t relay;
	bool is_own;
};

struct own_title own_frames_title(const struct own_frames *own, uint32_t whole_call);

/* The title's call alone. */
uint32_t own_frames_first(const struct own_frames *own, uint32_t call);

/* Whether the frame is of a runtime, a standard library, a Python package or a wrapper. */
bool own_frames_is_library(const struct own_frames *own, const struct call *node);

/* The frame of a JVM's or node's interpreter that stands for the innermost own one, if any. */
uint32_t own_frames_interpreted(const struct own_frames *own, uint32_t call);

/* The next own frame above that one, or CALL_EMPTY. */
uint32_t own_frames_caller(const struct own_frames *own, uint32_t call);
