#include "recorder/agent/calls/python_calls.h"

#include "common/allocator_functions.h"
#include "recorder/agent/calls/patched_calls.h"

/*
 * Python's allocator passes large blocks on to malloc, and maps its arenas. Both count as its own
 * nested calls, so the call is opened even if sampling will not keep it.
 */
static ALWAYS_INLINE uintptr_t serve(const struct frame_record *frame, const void *original,
				     const struct allocator_function *function, uintptr_t first,
				     uintptr_t second)
{
	struct site site = { .entry = (uintptr_t)original,
			     .original = (uintptr_t)original,
			     .function = function };
	struct entry_state state = { .arguments = { 0, first, second }, .site = &site };
	struct caller *caller = host_enter();
	bool is_wanted = session.active && session.settings.python_objects;
	if (LIKELY(caller && is_wanted)) {
		patched_call_serve(caller, &state, frame, (struct screening){ 0 });
	} else {
		if (!is_wanted)
			python_objects_leave(host_python_hooks());
		patched_call_invoke(&state, &site);
	}
	if (caller)
		host_leave(caller);
	return state.result;
}

/* The context is always NULL, and takes the place of a heap. */
#define SERVE(member, how, first, second)                                                          \
	({                                                                                         \
		static const struct allocator_function function = { .signature = (how),            \
								    .takes_heap = true };          \
		(void *)serve(FRAME, host_python_hooks()->original.member, &function,              \
			      (uintptr_t)(first), second);                                         \
	})

static void *allocate(UNUSED void *context, size_t size)
{
	return SERVE(allocate, SIGNATURE_MALLOC, size, 0);
}

static void *allocate_zeroed(UNUSED void *context, size_t count, size_t size)
{
	return SERVE(allocate_zeroed, SIGNATURE_CALLOC, count, size);
}

static void *resize(UNUSED void *context, void *block, size_t size)
{
	return SERVE(resize, SIGNATURE_REALLOC, block, size);
}

static void release(UNUSED void *context, void *block)
{
	(void)SERVE(release, SIGNATURE_FREE, block, 0);
}

struct python_hooks *python_calls_prepare(void)
{
	struct python_hooks *hooks = host_python_hooks();
	hooks->stand_in =
		(struct python_allocator){ NULL, allocate, allocate_zeroed, resize, release };
	return hooks;
}
