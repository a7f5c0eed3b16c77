#include "recorder/agent/injected/gates.h"

#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/writer.h"

alignas(MACHINE_LARGEST_PAGE) struct gate_line gate_lines[1 << GATE_LINE_BITS];

static struct gate_line *own_line(void)
{
	return &gate_lines[gate_line_of(read_thread_pointer())];
}

static bool resizes(enum allocator_signature signature)
{
	return signature == SIGNATURE_REALLOC || signature == SIGNATURE_REALLOCARRAY;
}

/*
 * Two calls with one stack pointer and return address may be one that ends in a jump to the other.
 * But they may also have come one after the other through the program's own wrapper, such as
 * `return zero ? calloc(1, n) : malloc(n)`. This is whether the first could be served by the
 * second.
 */
static bool may_be_tail_call(const struct gate_line *line, const struct injected_patch *outer,
			     const struct entry_state *state)
{
	const struct injected_patch *patch = (const void *)state->site;
	enum allocator_signature from = outer->function.signature;
	enum allocator_signature to = patch->function.signature;
	if (outer->rank <= patch->rank || (from == SIGNATURE_CALLOC && to != SIGNATURE_CALLOC) ||
	    (resizes(from) && !resizes(to) && line->first_argument) ||
	    (from == SIGNATURE_MEMALIGN && to == SIGNATURE_MALLOC &&
	     line->first_argument > alignof(max_align_t)))
		return false;
	if (!patch_notes_arguments(outer))
		return true;
	bool may_round_up =
		!line->size || from == SIGNATURE_VALLOC || from == SIGNATURE_ALIGNED_NEW;
	return patched_call_size(state) - line->size <= (may_round_up ? page_size() : 0);
}

/*
 * A call that sampling has passed over has no frame of the agent's below it. But the allocator may
 * call its own functions to serve it, and those must not get a second draw.
 */
static bool is_in_skipped_call(struct thread *thread, struct gate_line *line,
			       const struct entry_state *state)
{
	const struct injected_patch *outer = LOAD(line->patch);
	const struct frame_record *frame = &state->frame;
	uint64_t sp_of_caller = LOAD(line->stack_pointer) + rule_at_entry().offset;
	uint64_t distance = sp_of_caller - registers_of_caller(frame).sp;
	if (!outer || distance >= NESTING_DISTANCE)
		return false;
	if (!distance) {
		STORE(line->patch, NULL); /* A call ends in at most one jump. */
		return line->return_address == frame->return_address &&
		       may_be_tail_call(line, outer, state);
	}
	if (!host_shares_module(frame->return_address, (const void *)outer->site.entry))
		return false;
	struct writer *writer = writer_open(thread);
	if (!writer)
		return false;
	bool is_within = walk_is_within_call(writer, frame, sp_of_caller, line->return_address);
	writer_close(thread);
	return is_within;
}

struct screening gates_explain(struct thread *thread, const struct entry_state *state)
{
	const struct injected_patch *patch = (const void *)state->site;
	enum allocator_signature signature = patch->function.signature;
	if (!session.settings.sample_interval || signature == SIGNATURE_FREE)
		return (struct screening){ 0 };

	struct gate_line *line = own_line();
	struct screening screening = { patch->draws ? line->interval : 0,
				       is_in_skipped_call(thread, line, state) };
	/* The gate of a realloc does not draw if the filter has its block. */
	if (resizes(signature) && LOAD(*filter_slot(state->arguments[patch->function.takes_heap])))
		screening.interval = 0;
	if (UNLIKELY(!line->interval) && session_follow_fork(thread)) {
		sampling_seed(thread);
		line->random = thread->random;
		sampling_seed(thread);
		STORE(line->interval, MIN(session.settings.sample_interval, UINT32_MAX));
	}
	return screening;
}

void gates_shut(void)
{
	static bool has_emptied_filter;

	struct gate_line *line = own_line();
	line->random |= 1;
	line->interval = UINT32_MAX;
	if (!__atomic_exchange_n(&has_emptied_filter, true, __ATOMIC_RELAXED))
		memset(sampling_filter, 0, sizeof(sampling_filter));
}
