/* Tells the calls that the target makes from those that an allocator makes while serving one. */
#pragma once

#include "recorder/agent/engine/session.h"

/* An allocator's own frames are small. A caller further down is on another fiber's stack. */
enum { NESTING_DISTANCE = 16 << 10 };

/* A call into the allocator that has not returned, or was left by a jump. */
struct open_call {
	const struct frame_record *frame;
	uint64_t return_address;
	const void *function;
};

/* What a host keeps for each thread. */
struct caller {
	struct thread thread;
	struct open_call call;
};

struct call {
	const struct frame_record *frame;
	struct open_call outer;
	bool recorded;
};

/* Each host defines this: whether the code lies in a module, and in the function's. */
bool host_shares_module(uint64_t code, const void *function);

/*
 * Whether the allocator made this call itself, as operator new calls malloc. The caller is then in
 * the allocator's module, or in the agent after a tail call. A new-handler or a signal handler is
 * in neither, so its calls are recorded. An open call whose frame is gone was left by an exception
 * or a longjmp, and is dropped.
 */
bool is_nested(struct open_call *open, const struct frame_record *frame);

static ALWAYS_INLINE struct call begin_call(struct caller *caller, const struct frame_record *frame,
					    const void *function)
{
	struct call call = { .frame = frame, .recorded = session.active };
	if (UNLIKELY(caller->call.frame)) {
		call.recorded &= !is_nested(&caller->call, frame);
		call.outer = caller->call;
	}
	caller->call = (struct open_call){ frame, frame->return_address, function };
	return call;
}

static ALWAYS_INLINE void end_call(struct caller *caller, const struct call *call)
{
	caller->call.frame = NULL;
	if (UNLIKELY(call->outer.frame))
		caller->call = call->outer;
}

/* An overflow makes the call fail, which must not look like a request for no bytes. */
static ALWAYS_INLINE size_t array_size(size_t count, size_t size)
{
	size_t product;
	return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}
