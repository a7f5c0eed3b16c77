#include "recorder/agent/calls/nesting.h"

bool is_nested(struct open_call *open, const struct frame_record *frame)
{
	/* The unsigned distance is also too large if this frame is not below the open one. */
	if ((uintptr_t)open->frame - (uintptr_t)frame - 1 >= NESTING_DISTANCE ||
	    open->frame->return_address != open->return_address) {
		open->frame = NULL;
		return false;
	}
	uint64_t caller = frame->return_address;
	if (caller - session.host.code_start < session.host.code_size)
		return true;
	/* A signal handler that ends in a tail call seems to be libc. */
	return host_shares_module(caller, open->function) &&
	       !is_signal_return((const void *)caller);
}
