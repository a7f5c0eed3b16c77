/* The calling thread's way into and out of an interposed function. */
#pragma once

#include "recorder/agent/hooks/next.h"

static ALWAYS_INLINE struct call enter(const struct frame_record *frame, enum next_function which)
{
	return begin_call(&self, frame, next_entry[which]);
}

static ALWAYS_INLINE void leave(const struct call *call)
{
	end_call(&self, call);
}
