#include "recorder/agent/hooks/nesting.h"

/* An allocator's own frames are small. A caller further down is on another fiber's stack. */
enum { NESTING_DISTANCE = 16 << 10 };

bool is_nested(const struct frame_record *frame)
{
	const struct open_call *open = &self.call;
	/* The unsigned distance is also too large if this frame is not below the open one. */
	if ((uintptr_t)open->frame - (uintptr_t)frame - 1 >= NESTING_DISTANCE ||
	    open->frame->return_address != open->return_address) {
		self.call.frame = NULL;
		return false;
	}
	const struct link_map *caller = module_at((void *)frame->return_address);
	/* A signal handler that ends in a tail call seems to be libc. */
	return caller && (caller == module_at(open->function) || caller == agent_module) &&
	       !is_signal_return((const void *)frame->return_address);
}
