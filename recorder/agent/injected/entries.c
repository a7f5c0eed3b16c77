/* Where patches enter the agent, and the layout that tells the recorder so. */
#include "recorder/agent/calls/segments.h"
#include "recorder/agent/engine/short_path.h"
#include "recorder/agent/injected/gates.h"
#include "recorder/agent/injected/lifetime.h"
#include "recorder/agent/injected/modules.h"
#include "recorder/agent/injected/unwinders.h"

static void serve_segment(struct thread *thread, struct entry_state *state,
			  const struct injected_patch *patch)
{
	uintptr_t first = state->arguments[0];
	if (patch->hook == HOOK_SHMAT) {
		uintptr_t address = patched_call_invoke(state, &patch->site);
		segment_record(thread, &state->frame, (int)first, address);
		return;
	}
	struct detaching detaching = segment_begin_detaching(thread, first);
	segment_end_detaching(thread, &detaching,
			      (int)patched_call_invoke(state, &patch->site) == 0);
}

#define CALLS "some calls of jemalloc in "

/* With sampling, a slow path's free is reached from a gate that leaves no trace. */
static void notice_slow_path(const struct injected_patch *patch)
{
	static bool has_warned;

	if ((session.settings.sample_interval && patch->function.signature == SIGNATURE_FREE) ||
	    __atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))
		return;
	static char subject[sizeof(CALLS) + sizeof(orders.program)] = CALLS;
	memcpy(subject + strlen(CALLS), orders.program, sizeof(orders.program));
	session_report_unseen(OBSTACLE_PATCH_INLINED, subject);
}

static void serve_allocator(struct caller *caller, struct entry_state *state)
{
	const struct injected_patch *patch = (const void *)state->site;
	if (UNLIKELY(!LOAD(orders.lobby->is_open) || !host_start(&caller->thread))) {
		state->destination = patch->site.original;
	} else if (UNLIKELY(!session.active)) {
		gates_shut();
		state->destination = patch->site.original;
	} else if (UNLIKELY(!hook_is_for_allocator(patch->hook))) {
		serve_segment(&caller->thread, state, patch);
	} else {
		if (UNLIKELY(!session.takes_short_path) && !session.settings.sample_interval &&
		    session.settings.counts_cycles)
			session.takes_short_path = true;
		if (patched_call_make(caller, state, gates_explain(&caller->thread, state)) &&
		    UNLIKELY(patch->function.is_slow_path))
			notice_slow_path(patch);
	}
}

static void handle(struct entry_state *state)
{
	const struct injected_patch *patch = (const void *)state->site;
	if (UNLIKELY(hook_is_for_unwinders(patch->hook))) {
		(patch->hook == HOOK_FIND_OBJECT ? unwinders_find_object
						 : unwinders_iterate_modules)(state);
		return;
	}
	/* A dormant agent makes no system call, since it no longer learns of seccomp filters. */
	static bool is_dormant;
	struct known_thread *thread = LOAD(orders.lobby) && !is_dormant ? threads_enter() : NULL;
	if (UNLIKELY(!thread || !host_has_recorder())) {
		if (thread) {
			session_stop();
			is_dormant = true;
		}
		if (is_dormant)
			gates_shut();
		state->destination = patch->site.original;
		if (thread)
			thread_leave(thread);
	} else if (UNLIKELY(patch->hook > HOOK_SHMDT)) {
		lifetime_serve(thread, state);
	} else {
		serve_allocator(&thread->caller, state);
		thread_leave(thread);
	}
}

/*
 * The rest is the short path of glibc's malloc and free, whose callers expect no more registers to
 * be kept than the ABI says. Their only nested calls are for mappings.
 */

static ALWAYS_INLINE struct known_thread *enter_short_path(void)
{
	struct known_thread *thread = thread_at_hand();
	if (!thread || thread->caller.call.frame || !session.takes_short_path)
		return NULL;
	thread_enter(thread);
	return thread;
}

static NEVER_INLINE void record_slowly(struct thread *thread, const struct frame_record *frame,
				       uintptr_t block, size_t size)
{
	if (frame)
		record_new(thread, frame, RECORD_MALLOC, block, size);
	else
		record_free(thread, block);
}

static NEVER_INLINE void *allocate_shortly(size_t size, const struct site *site,
					   struct known_thread *thread)
{
	struct caller *caller = &thread->caller;
	caller->call = (struct open_call){ OWN_FRAME, OWN_FRAME->return_address,
					   (const void *)site->entry };
	void *block = ((void *(*)(size_t))site->original)(size);
	caller->call.frame = NULL;
	if (block && UNLIKELY(!short_path_record_new(&caller->thread, OWN_FRAME, RECORD_MALLOC,
						     (uintptr_t)block, size)))
		record_slowly(&caller->thread, OWN_FRAME, (uintptr_t)block, size);
	thread_leave(thread);
	return block;
}

static NEVER_INLINE void free_shortly(uintptr_t block, const struct site *site,
				      struct known_thread *thread)
{
	struct caller *caller = &thread->caller;
	if (block && UNLIKELY(!short_path_record_free(&caller->thread, block)))
		record_slowly(&caller->thread, NULL, block, 0);
	caller->call = (struct open_call){ OWN_FRAME, OWN_FRAME->return_address,
					   (const void *)site->entry };
	((void (*)(uintptr_t))site->original)(block);
	caller->call.frame = NULL;
	thread_leave(thread);
}

/* These two end in tail calls, so that the stack starts at their caller. */
static void *glibc_malloc(size_t size, const struct injected_patch *patch)
{
	struct known_thread *thread = enter_short_path();
	return thread ? allocate_shortly(size, &patch->site, thread)
		      : ((void *(*)(size_t))patch->stub)(size);
}

static void glibc_free(uintptr_t block, const struct injected_patch *patch)
{
	struct known_thread *thread = enter_short_path();
	if (thread)
		free_shortly(block, &patch->site, thread);
	else
		((void (*)(uintptr_t))patch->stub)(block);
}

/* Constants lie in the same segment as the code. */
static alignas(uint64_t) const uint8_t spare_code[SPARE_CODE_SIZE] = { 0 };

extern const struct agent_layout agent_layout;
const struct agent_layout agent_layout = {
	.orders = &orders,
	.accounts = &accounts,
	.is_active = &session.active,
	.modules = &known_modules,
	.spare_code = spare_code,
	.filter = sampling_filter,
	.lines = gate_lines,
	.threads = known_threads,
	.thread_size = sizeof(*known_threads),
	.thunk = entry_thunk,
	.handle = handle,
	.glibc_malloc = glibc_malloc,
	.glibc_free = glibc_free,
};
