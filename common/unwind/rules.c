#include "common/unwind/rules.h"

static const struct unwind_rule outermost = { .kind = UNWIND_OUTERMOST };

struct unwind_rule rule_by_guess(void)
{
	struct unwind_rule rule = rule_by_frame_pointer();
	rule.kind = UNWIND_GUESS;
	return rule;
}

static struct unwind_rule rule_in_go(struct unwind_module *module, uint64_t address,
				     const struct go_frame *frame)
{
	struct unwind_rule rule = rule_by_go_size(module, address, frame);
	/* The runtime makes it look as if the interrupted code had called these two. */
	if (go_frame_is(frame, "runtime.asyncPreempt") || go_frame_is(frame, "runtime.sigpanic")) {
		rule.kind = UNWIND_INTERRUPT;
		return rule;
	}
	/* Go's own tracebacks end at the signal handler, but it returns like any function. */
	if (go_frame_is(frame, "runtime.sigtramp") || go_frame_is(frame, "runtime.clone"))
		return rule;
	/* After mcall, the goroutine is no longer this thread's. */
	if (frame->is_outermost || go_frame_is(frame, "runtime.mcall") ||
	    go_frame_is(frame, "gogo"))
		return (struct unwind_rule){ .kind = UNWIND_OUTERMOST };
	return frame->sets_sp ? rule_in_go_switch(module, address, frame, rule) : rule;
}

struct unwind_rule rule_in_module(struct unwind_module *module, uint64_t address,
				  struct rule_workspace *workspace)
{
	/* V8's own code takes more than a megabyte, and a function with CFI far less. */
	enum { START_UP_CODE_SIZE = 128, LEAST_V8_CODE_SIZE = 256 << 10 };

	const struct unwind_tables *tables = &module->tables;
	if (eh_frame_find(&tables->frames, address, &workspace->fde))
		return rule_from_fde(address, workspace);
	if (code_is_signal_return(module, address))
		return (struct unwind_rule){ .kind = UNWIND_SIGNAL };
	/* Go's own .debug_frame does not tell of its changes of stack. */
	if (go_code_frame_at(&tables->go, address, &workspace->go))
		return rule_in_go(module, address, &workspace->go);
	if (eh_frame_find(&tables->debug_frames, address, &workspace->fde))
		return rule_from_fde(address, workspace);

	/* The dynamic loader's start-up code, which runs the constructors, has no FDE. */
	if (module->entry && address - module->entry < START_UP_CODE_SIZE)
		return outermost;
	if (tables->has_v8 && eh_frame_gap_at(&tables->frames, address) >= LEAST_V8_CODE_SIZE)
		return rule_by_frame_pointer();
	if (code_is_frameless(module, address))
		return rule_at_entry();
	/*
	 * No call returns to a function's first byte: makecontext planted that address. But a
	 * sample may be at the `ret` that ends the function before.
	 */
	if (eh_frame_find(&tables->frames, address + 1, &workspace->fde) &&
	    !workspace->fde.signal_frame && !code_is_return(module, address))
		return outermost;
	return rule_by_guess();
}
