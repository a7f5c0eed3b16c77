#include "recorder/agent/hooks/patched_calls.h"

#include <sys/mman.h>

#include "recorder/agent/engine/events.h"
#include "recorder/agent/hooks/calls.h"
#include "recorder/agent/hooks/nesting.h"
#include "recorder/agent/hooks/patch_warnings.h"

typedef uintptr_t any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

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

static ALWAYS_INLINE struct call enter_site(const struct entry_state *state,
					    const struct site *site)
{
	struct call call = enter_function(&state->frame, (const void *)site->entry);
	if (UNLIKELY(site->function->is_slow_path) && call.recorded)
		warn_of_inlined_allocator(state->frame.return_address);
	return call;
}

static ALWAYS_INLINE uintptr_t invoke(uintptr_t function, const uintptr_t *arguments)
{
	return ((any_function *)function)(arguments[0], arguments[1], arguments[2], arguments[3],
					  arguments[4], arguments[5]);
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

static void allocate(struct entry_state *state, const struct site *site)
{
	enum allocator_signature signature = site->function->signature;
	const uintptr_t *arguments = state->arguments + site->function->takes_heap;
	struct request request = read_request(signature, arguments);
	struct call call = enter_site(state, site);
	bool followed = call.recorded && stop_following(request.block);
	struct release release = followed ? begin_release(&self.thread) : (struct release){ 0 };
	uintptr_t result = state->result = invoke(site->original, state->arguments);
	leave(&call);

	/* A realloc that fails keeps its block; one to no bytes frees it. */
	uintptr_t block = read_outcome(signature, arguments, result, &request.size);
	bool released = block || !request.size;
	if (followed)
		end_release(&self.thread, release, released, RECORD_REALLOC_FREE, request.block, 0);
	if (followed && !released && session.settings.sample_interval)
		sampling_follow(request.block);
	sampling_draw(&self.thread, 0);
	if (!call.recorded || !block || !sampling_keeps(&self.thread, request.size))
		return;
	enum heap_call by = allocator_call(signature, site->function->family);
	if (by == BY_REALLOC)
		record_resized(&self.thread, call.frame, block, request.size, request.block);
	else
		record_new(&self.thread, call.frame, (enum record_kind)by, block, request.size);
}

static void release_block(struct entry_state *state, const struct site *site)
{
	uintptr_t block = state->arguments[0];
	if (!modules_allow_free(&self.thread, &state->frame, block))
		return;
	struct call call = enter_site(state, site);
	if (call.recorded && stop_following(block))
		record_free(&self.thread, block);
	invoke(site->original, state->arguments);
	leave(&call);
}

static void change_mapping(struct entry_state *state, const struct site *site)
{
	enum allocator_signature signature = site->function->signature;
	const uintptr_t *arguments = state->arguments;
	struct call call = enter_site(state, site);
	bool remaps = signature == SIGNATURE_MREMAP;
	bool releases = call.recorded && signature != SIGNATURE_MMAP && arguments[0] &&
			arguments[1] && !(remaps && arguments[3] & MREMAP_DONTUNMAP);
	struct release release = releases ? begin_release(&self.thread) : (struct release){ 0 };
	uintptr_t result = state->result = invoke(site->original, arguments);
	leave(&call);

	bool unmaps = signature == SIGNATURE_MUNMAP;
	bool succeeded = unmaps ? (int)result == 0 : result != (uintptr_t)MAP_FAILED;
	if (releases)
		end_release(&self.thread, release, succeeded, RECORD_UNMAP, arguments[0],
			    arguments[1]);
	if (call.recorded && succeeded && !unmaps && result)
		record_new(&self.thread, call.frame, RECORD_MAP, result, arguments[remaps ? 2 : 1]);
}

void patched_call(struct entry_state *state)
{
	const struct site *site = state->site;
	state->destination = 0;
	if (UNLIKELY(!session.active))
		state->destination = site->original;
	else if (site->function->signature == SIGNATURE_FREE)
		release_block(state, site);
	else if (UNLIKELY(allocator_function_is_for_mappings(site->function)))
		change_mapping(state, site);
	else
		allocate(state, site);
}

void patched_call_abandon(void)
{
	self.call.frame = NULL;
}
