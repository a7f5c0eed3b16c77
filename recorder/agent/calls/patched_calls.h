/* Makes and records the call of an allocator's function that was reached through a patch. */
#pragma once

#include "recorder/agent/calls/nesting.h"
#include "recorder/agent/patches/thunk.h"

/* What the code in front of the thunk has done about sampling. It is zeroed if there is none. */
struct screening {
	uint64_t interval; /* it lets a call through with probability (size + 1) / interval */
	bool is_nested; /* in a call that it has kept from the thunk */
};

/* Returns false if the allocator has made the call itself, or the session has stopped. */
bool patched_call_serve(struct caller *caller, struct entry_state *state,
			const struct frame_record *frame, struct screening screening);

/* The same for a call that has come through the thunk, whose frame is in the state. */
static inline bool patched_call_make(struct caller *caller, struct entry_state *state,
				     struct screening screening)
{
	return patched_call_serve(caller, state, &state->frame, screening);
}

/* The bytes that an allocating call asks for. */
size_t patched_call_size(const struct entry_state *state);

/* Calls what the function was before its patch, and leaves the result for the thunk to return. */
static ALWAYS_INLINE uintptr_t patched_call_invoke(struct entry_state *state,
						   const struct site *site)
{
	typedef uintptr_t any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
				       uintptr_t);

	const uintptr_t *words = state->arguments;
	state->destination = 0;
	return state->result = ((any_function *)site->original)(words[0], words[1], words[2],
								words[3], words[4], words[5]);
}
