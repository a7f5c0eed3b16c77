#include "recorder/agent/calls/python_calls.h"

#include "common/allocator_functions.h"
#include "recorder/agent/calls/patched_calls.h"
#include "recorder/agent/engine/events.h"

/* The fence pairs with the one in python_objects.c, since Python finds a hook by a plain load. */
static ALWAYS_INLINE const struct python_allocator *original_allocator(void)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return &host_python_hooks()->original;
}

/* NULL if the call is not to be recorded. Once none is, Python gets its allocator back. */
static ALWAYS_INLINE struct caller *enter(void)
{
	if (LIKELY(session.active && session.settings.python_objects))
		return host_enter();
	python_objects_leave(host_python_hooks());
	return NULL;
}

/*
 * Python's allocator passes large blocks on to malloc, and maps its arenas. Both count as its own
 * nested calls, so a call is opened even if sampling will not keep it.
 */
static void *allocate(void *context, size_t size)
{
	__auto_type original = original_allocator()->allocate;
	struct caller *caller = enter();
	if (!caller)
		return original(context, size);
	struct call call = begin_call(caller, OWN_FRAME, original);
	void *block = original(context, size);
	end_call(caller, &call);
	sampling_draw(&caller->thread, 0);
	if (sampling_keeps(&caller->thread, size) && call.recorded && block)
		record_new(&caller->thread, OWN_FRAME, RECORD_MALLOC, (uintptr_t)block, size);
	host_leave(caller);
	return block;
}

static void release(void *context, void *block)
{
	__auto_type original = original_allocator()->release;
	struct caller *caller = enter();
	if (!caller) {
		original(context, block);
		return;
	}
	struct call call = begin_call(caller, OWN_FRAME, original);
	if (call.recorded && stop_following((uintptr_t)block))
		record_free(&caller->thread, (uintptr_t)block);
	original(context, block);
	end_call(caller, &call);
	host_leave(caller);
}

/* The rarer calls go the way of a patched function, whose heap is the context: always NULL. */
static ALWAYS_INLINE void *serve(const void *original, enum allocator_signature signature,
				 uintptr_t first, uintptr_t second)
{
	struct allocator_function function = { .signature = signature, .takes_heap = true };
	struct site site = { .entry = (uintptr_t)original,
			     .original = (uintptr_t)original,
			     .function = &function };
	struct entry_state state = { .arguments = { 0, first, second }, .site = &site };
	struct caller *caller = enter();
	if (!caller)
		return (void *)patched_call_invoke(&state, &site);
	patched_call_serve(caller, &state, OWN_FRAME, (struct screening){ 0 });
	host_leave(caller);
	return (void *)state.result;
}

static void *allocate_zeroed(UNUSED void *context, size_t count, size_t size)
{
	return serve(original_allocator()->allocate_zeroed, SIGNATURE_CALLOC, count, size);
}

static void *resize(UNUSED void *context, void *block, size_t size)
{
	return serve(original_allocator()->resize, SIGNATURE_REALLOC, (uintptr_t)block, size);
}

struct python_hooks *python_calls_prepare(void)
{
	struct python_hooks *hooks = host_python_hooks();
	hooks->stand_in =
		(struct python_allocator){ NULL, allocate, allocate_zeroed, resize, release };
	return hooks;
}
