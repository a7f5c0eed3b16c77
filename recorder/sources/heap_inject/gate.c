#include "recorder/sources/heap_inject/gate.h"

#include "common/macros.h"
#include "recorder/sources/heap_inject/gate_code.h"

/* False for a function whose size is not among its arguments, or whose calls all matter. */
static bool find_size(enum allocator_signature signature, struct gate_plan *plan)
{
	plan->size = plan->first;
	switch (signature) {
	case SIGNATURE_MALLOC:
	case SIGNATURE_VALLOC:
	case SIGNATURE_ALIGNED_NEW:
		return true;
	case SIGNATURE_MEMALIGN:
	case SIGNATURE_REALLOC:
		plan->size += 1;
		return true;
	case SIGNATURE_POSIX_MEMALIGN:
		plan->size += 2;
		return true;
	case SIGNATURE_CALLOC:
		plan->factor = plan->first + 1;
		return true;
	case SIGNATURE_REALLOCARRAY:
		plan->size += 1;
		plan->factor = plan->first + 2;
		return true;
	default:
		return false;
	}
}

static struct gate_plan plan_gate(const struct injected_patch *patch, const struct gate_line *lines)
{
	static const uint32_t watched[] = { WATCHED_SYSTEM_CALLS };

	struct gate_plan plan = {
		.undoing = patch->moved.undoing,
		.watched = watched,
		.watched_count = patch->hook == HOOK_SYSCALL ? ARRAY_LENGTH(watched) : 0,
		.notes_arguments = patch_notes_arguments(patch),
		.first = patch->function.takes_heap,
		.lines = lines,
	};
	if (hook_is_for_allocator(patch->hook)) {
		enum allocator_signature signature = patch->function.signature;
		plan.draws = find_size(signature, &plan);
		plan.filters = signature == SIGNATURE_FREE || signature == SIGNATURE_REALLOC ||
			       signature == SIGNATURE_REALLOCARRAY;
	}
	return plan;
}

uint64_t gate_make(struct injected_patch *patch, uint64_t address,
		   const struct agent_layout *layout)
{
	struct gate_plan plan = plan_gate(patch, layout->lines);
	patch->draws = plan.draws;
	struct assembly code = { (uint8_t *)patch, IN_PATCH(gate) };
	struct gate_exits exits = gate_put_exits(&code, patch, address, layout->lines);
	struct assembly trial = { 0 };
	gate_put_checks(&trial, &plan, &exits);
	assert(code.at + trial.at <= IN_PATCH(moved));
	code.at = IN_PATCH(moved) - trial.at;
	gate_put_checks(&code, &plan, &exits);
	return address + (trial.at ? IN_PATCH(moved) - trial.at : exits.direct);
}
