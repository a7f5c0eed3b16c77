#include "recorder/agent/hooks/calls.h"

#include <errno.h>

#include "recorder/agent/engine/events.h"
#include "recorder/agent/engine/short_path.h"
#include "recorder/agent/hooks/nesting.h"

/* False only while next_look_up runs, as in the resolver of an indirect function. */
static ALWAYS_INLINE bool is_ready(void)
{
	if (UNLIKELY(!next[NEXT_FREE]))
		host_start();
	return next[NEXT_FREE];
}

/* The compiler folds this into one comparison for each row with that signature. */
static ALWAYS_INLINE bool returns_status(enum next_function which)
{
#define OR_IS(name, symbol, signature, family)                                                     \
	|| (SIGNATURE_##signature == SIGNATURE_POSIX_MEMALIGN && which == NEXT_##name)
	return false ALLOCATOR_FUNCTIONS(OR_IS);
}

void *call_allocate(uintptr_t first, uintptr_t second, uintptr_t third, enum next_function which,
		    size_t size, enum heap_call by)
{
	if (!is_ready())
		return returns_status(which) ? (void *)ENOMEM : NULL;
	bool kept = sampling_keeps(&self.thread, size);
	if (UNLIKELY(!session.active && !self.thread.random))
		sampling_seed(&self.thread);
	struct call call = enter(OWN_FRAME, which);
	void *result = call_next(which, first, second, third);
	leave(&call);
	void *block = result;
	if (UNLIKELY(returns_status(which)))
		block = (int)(uintptr_t)result == 0 ? *(void **)first : NULL;
	if (call.recorded && kept && block)
		record_new(&self.thread, call.frame, (enum record_kind)by, (uintptr_t)block, size);
	return result;
}

void *call_resize(uintptr_t block, uintptr_t second, uintptr_t third, enum next_function which,
		  size_t size)
{
	if (!is_ready())
		return NULL;
	bool kept = sampling_keeps(&self.thread, size);
	struct call call = enter(OWN_FRAME, which);
	bool followed = call.recorded && stop_following(block);
	struct release release = followed ? begin_release(&self.thread) : (struct release){ 0 };
	void *result = call_next(which, block, second, third);
	leave(&call);

	/* A realloc that fails keeps its block; one to no bytes frees it. */
	bool released = result || !size;
	if (followed)
		end_release(&self.thread, release, released, RECORD_REALLOC_FREE, block, 0);
	if (followed && !released && session.settings.sample_interval)
		sampling_follow(block);
	if (call.recorded && kept && result)
		record_resized(&self.thread, call.frame, (uintptr_t)result, size, block);
	return result;
}

NEVER_INLINE void call_free(uintptr_t block, uintptr_t second, uintptr_t third,
			    enum next_function which)
{
	if (!is_ready() || !modules_allow_free(&self.thread, OWN_FRAME, block))
		return;
	struct call call = enter(OWN_FRAME, which);
	if (call.recorded && stop_following(block))
		record_free(&self.thread, block);
	call_next(which, block, second, third);
	leave(&call);
}

static NEVER_INLINE void record_malloc(const struct frame_record *frame, uintptr_t block,
				       size_t size)
{
	record_new(&self.thread, frame, RECORD_MALLOC, block, size);
}

void *call_plain_malloc(size_t size)
{
	void *block = ((__typeof__(malloc) *)next[NEXT_MALLOC])(size);
	if (block && UNLIKELY(!short_path_record_new(&self.thread, OWN_FRAME, RECORD_MALLOC,
						     (uintptr_t)block, size)))
		record_malloc(OWN_FRAME, (uintptr_t)block, size);
	return block;
}

void call_plain_free(uintptr_t block)
{
	bool by_loader = (uintptr_t)__builtin_return_address(0) - loader_start < loader_size;
	if (UNLIKELY(by_loader || (block && !short_path_record_free(&self.thread, block))))
		call_free(block, 0, 0, NEXT_FREE);
	else
		call_next(NEXT_FREE, block, 0, 0);
}
