#include "recorder/agent/injected/unwinders.h"

#include <link.h>

#include "recorder/agent/calls/patched_calls.h"
#include "recorder/agent/injected/threads.h"

/* The start of glibc's struct dl_find_object. */
struct found_object {
	uint64_t flags;
	const void *start;
	const void *end;
	const struct link_map *map;
	const void *frames;
};

void unwinders_find_object(struct entry_state *state)
{
	static struct link_map own_map;

	const char *start = (const char *)&__ehdr_start;
	state->destination = state->site->original;
	if (state->arguments[0] - (uintptr_t)start >= (uintptr_t)__etext - (uintptr_t)start)
		return;
	own_map.l_addr = (uintptr_t)start;
	own_map.l_name = "";
	struct found_object *found = (void *)state->arguments[1];
	*found = (struct found_object){ 0, start, __etext, &own_map, NULL };
	for (size_t index = 0; index < __ehdr_start.e_phnum; index++) {
		if (own_segments()[index].p_type == PT_GNU_EH_FRAME)
			found->frames = start + own_segments()[index].p_vaddr;
	}
	state->destination = state->result = 0;
}

void unwinders_iterate_modules(struct entry_state *state)
{
	typedef int visitor(struct dl_phdr_info * module, size_t size, void *context);

	const struct site *site = state->site;
	struct known_thread *thread = threads_find();
	state->destination = site->original;
	if (!thread || !thread->mark.depth)
		return;
	thread_enter(thread);
	/* The short size keeps libgcc from its cache, which only the loader's lock protects. */
	struct dl_phdr_info module = { (uintptr_t)&__ehdr_start, "", own_segments(),
				       .dlpi_phnum = __ehdr_start.e_phnum };
	if ((int)patched_call_invoke(state, site) == 0)
		state->result = ((visitor *)state->arguments[0])(
			&module, offsetof(struct dl_phdr_info, dlpi_adds),
			(void *)state->arguments[1]);
	thread_leave(thread);
}
