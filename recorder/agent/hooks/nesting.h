/* Tells the calls that the target makes from those that an allocator makes while serving one. */
#pragma once

#include "recorder/agent/hooks/next.h"

#define FRAME ((const struct frame_record *)__builtin_frame_address(0))

struct call {
	const struct frame_record *frame;
	struct open_call outer;
	bool recorded;
};

/*
 * Whether the allocator made this call itself, as operator new calls malloc. The caller is then in
 * the allocator's module, or in the agent after a tail call. A new-handler or a signal handler is
 * in neither, so its calls are recorded. An open call whose frame is gone was left by an exception
 * or a longjmp, and is dropped.
 */
bool is_nested(const struct frame_record *frame);

static ALWAYS_INLINE struct call enter_function(const struct frame_record *frame,
						const void *function)
{
	struct call call = { .frame = frame, .recorded = session.active };
	if (UNLIKELY(self.call.frame)) {
		call.recorded &= !is_nested(frame);
		call.outer = self.call;
	}
	self.call = (struct open_call){ frame, frame->return_address, function };
	return call;
}

static ALWAYS_INLINE struct call enter(const struct frame_record *frame, enum next_function which)
{
	return enter_function(frame, next_entry[which]);
}

static ALWAYS_INLINE void leave(const struct call *call)
{
	self.call.frame = NULL;
	if (UNLIKELY(call->outer.frame))
		self.call = call->outer;
}
