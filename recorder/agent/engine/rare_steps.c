#include "recorder/agent/engine/rare_steps.h"

#include "common/unwind/goroutine.h"

/* C code has called the agent, so no register is known to hold the current `g`. */
static NEVER_INLINE uint64_t find_goroutine(unwind_read_word *read, void *memory)
{
	uint64_t machine = 0;
	for (uint64_t index = GO_THREAD_WORDS; index-- && !machine;) {
		uint64_t place = go_thread_word(read_thread_pointer(), index);
		machine = go_machine_of(go_member(place, 0, read, memory), read, memory);
	}
	uint64_t goroutine = 0;
	for (uint64_t index = 0; index < GO_MACHINE_WORDS && machine && !goroutine; index++)
		goroutine = go_goroutine_at(machine, index, read, memory);
	return goroutine;
}

enum unwind_result rare_step(struct rare_steps *steps, struct code_workspace *workspace,
			     struct unwind_rule rule, struct unwind_registers *registers,
			     unwind_read_word *read, void *stack)
{
	struct unwind_thread *thread = &steps->thread;
	if (!steps->has_begun) {
		steps->has_begun = true;
		*thread = (struct unwind_thread){ 0 };
		exact_walk_begin(&steps->exact, code_find_fde, workspace, read, stack);
	}
	if (rule.kind == UNWIND_GO_SYSTEM)
		thread->goroutine = find_goroutine(read, stack);
	if (!unwind_needs_exact_step(rule, registers))
		return unwind_step_in_thread(rule, registers, thread, read, stack);

	/* The hooks keep no registers, so the exact walk starts here, in the agent's own frames. */
	if (!thread->registers[UNWIND_BASE_SP])
		capture_registers(thread);
	steps->exact.stack = stack;
	enum unwind_result result = exact_step(&steps->exact, registers, thread);
	/* That must not become a tail call, which would give up this frame. */
	__asm__ volatile("" : "+r"(result));
	return result;
}
