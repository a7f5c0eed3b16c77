#include "recorder/agent/calls/patched_calls.h"

#include <sys/mman.h>

#include "common/allocator_functions.h"
#include "common/old_headers.h"
#include "recorder/agent/engine/events.h"

/* What a call asks for. */
struct request {
	uintptr_t block; /* the one to resize, or 0 */
	size_t size;
};

static struct request read_request(enum allocator_signature signature, const uintptr_t *arguments)
{
	switch (signature) {
	case SIGNATURE_CALLOC:
		return (struct request){ 0, array_size(arguments[0], arguments[1]) };
	case SIGNATURE_MEMALIGN:
		return (struct request){ 0, arguments[1] };
	case SIGNATURE_POSIX_MEMALIGN:
		return (struct request){ 0, arguments[2] };
	case SIGNATURE_REALLOC:
	case SIGNATURE_XALLOCX:
		return (struct request){ arguments[0], arguments[1] };
	case SIGNATURE_REALLOCARRAY:
		return (struct request){ arguments[0], array_size(arguments[1], arguments[2]) };
	default:
		return (struct request){ 0, arguments[0] };
	}
}

size_t patched_call_size(const struct entry_state *state)
{
	const struct allocator_function *function = state->site->function;
	return read_request(function->signature, state->arguments + function->takes_heap).size;
}

/* Returns the block that the call has given, or 0, and puts the size right where only now known. */
static uintptr_t read_outcome(enum allocator_signature signature, const uintptr_t *arguments,
			      uintptr_t result, size_t *size)
{
	if (signature == SIGNATURE_POSIX_MEMALIGN)
		return (int)result == 0 ? *(const uintptr_t *)arguments[0] : 0;
	if (signature == SIGNATURE_STRDUP && result)
		*size = strlen((const char *)result) + 1;
	if (signature != SIGNATURE_XALLOCX)
		return result;
	if (result < *size)
		return 0;
	*size += MIN(result - *size, arguments[2]);
	return arguments[0];
}

static void allocate(struct caller *caller, struct entry_state *state, const struct call *call,
		     uint64_t screened_at)
{
	const struct site *site = state->site;
	struct thread *thread = &caller->thread;
	enum allocator_signature signature = site->function->signature;
	const uintptr_t *arguments = state->arguments + site->function->takes_heap;
	struct request request = read_request(signature, arguments);
	bool followed = call->recorded && stop_following(request.block);
	struct release release = followed ? begin_release(thread) : (struct release){ 0 };
	uintptr_t result = patched_call_invoke(state, site);
	end_call(caller, call);

	/* A realloc that fails keeps its block; one to no bytes frees it. */
	uintptr_t block = read_outcome(signature, arguments, result, &request.size);
	bool released = block || !request.size;
	if (followed)
		end_release(thread, release, released, RECORD_REALLOC_FREE, request.block, 0);
	if (followed && !released && session.settings.sample_interval)
		sampling_follow(request.block);
	if (!call->recorded || !block ||
	    !sampling_keeps_screened(thread, request.size, screened_at))
		return;
	enum heap_call by = allocator_call(signature, site->function->family);
	if (by == BY_REALLOC)
		record_resized(thread, call->frame, block, request.size, request.block);
	else
		record_new(thread, call->frame, (enum record_kind)by, block, request.size);
}

static void release_block(struct caller *caller, struct entry_state *state, const struct call *call)
{
	uintptr_t block = state->arguments[0];
	if (call->recorded && stop_following(block))
		record_free(&caller->thread, block);
	patched_call_invoke(state, state->site);
	end_call(caller, call);
}

static void change_mapping(struct caller *caller, struct entry_state *state,
			   const struct call *call)
{
	struct thread *thread = &caller->thread;
	enum allocator_signature signature = state->site->function->signature;
	const uintptr_t *arguments = state->arguments;
	bool remaps = signature == SIGNATURE_MREMAP;
	bool releases = call->recorded && signature != SIGNATURE_MMAP && arguments[0] &&
			arguments[1] && !(remaps && arguments[3] & MREMAP_DONTUNMAP);
	struct release release = releases ? begin_release(thread) : (struct release){ 0 };
	uintptr_t result = patched_call_invoke(state, state->site);
	end_call(caller, call);

	bool unmaps = signature == SIGNATURE_MUNMAP;
	bool succeeded = unmaps ? (int)result == 0 : result != (uintptr_t)MAP_FAILED;
	if (releases)
		end_release(thread, release, succeeded, RECORD_UNMAP, arguments[0], arguments[1]);
	if (call->recorded && succeeded && !unmaps && result)
		record_new(thread, call->frame, RECORD_MAP, result, arguments[remaps ? 2 : 1]);
}

bool patched_call_serve(struct caller *caller, struct entry_state *state,
			const struct frame_record *frame, struct screening screening)
{
	const struct site *site = state->site;
	struct call call = begin_call(caller, frame, (const void *)site->entry);
	call.recorded &= !screening.is_nested;
	if (site->function->signature == SIGNATURE_FREE)
		release_block(caller, state, &call);
	else if (UNLIKELY(allocator_function_is_for_mappings(site->function)))
		change_mapping(caller, state, &call);
	else
		allocate(caller, state, &call, screening.interval);
	return call.recorded;
}
