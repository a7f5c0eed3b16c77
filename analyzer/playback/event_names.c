#include "analyzer/playback/event_names.h"

#include <assert.h>
#include <string.h>

const char *const source_names[] = { "heap", "kmem", "cpu", "counters", "off-cpu", NULL };
static_assert(SOURCE_HEAP == 1 << 0 && SOURCE_KMEM == 1 << 1 && SOURCE_CPU == 1 << 2 &&
		      SOURCE_COUNTERS == 1 << 3 && SOURCE_OFF_CPU == 1 << 4,
	      "source_names is in the order of the bits");

kind_set kinds_named(const char *name)
{
	kind_set kinds = 0;
	for (unsigned kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		if (event_kinds[kind].name && strcmp(event_kinds[kind].name, name) == 0)
			kinds |= KIND(kind);
	}
	return kinds;
}

const struct event_kind_row *listed_kind(unsigned index)
{
	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		const char *name = event_kinds[kind].name;
		if (name && __builtin_ctz(kinds_named(name)) == kind && !index--)
			return &event_kinds[kind];
	}
	return NULL;
}

const char *listed_kind_name(unsigned index)
{
	return listed_kind(index) ? listed_kind(index)->name : NULL;
}

const char *space_name(unsigned space)
{
	return space < SPACE_COUNT ? spaces[space].name : NULL;
}

const char *wait_state_name(enum wait_state state)
{
	static const char *const names[WAIT_STATE_COUNT] = {
		[WAIT_SLEEPING] = "sleeping",
		[WAIT_UNINTERRUPTIBLE] = "uninterruptible",
		[WAIT_STOPPED] = "stopped",
		[WAIT_RUNNABLE] = "runnable",
	};
	return names[state];
}

const char *heap_call_name(enum heap_call call)
{
	static const char *const names[HEAP_CALL_COUNT] = {
		[BY_UNKNOWN] = "",	  [BY_MALLOC] = "malloc", [BY_CALLOC] = "calloc",
		[BY_ALIGNED] = "aligned", [BY_NEW] = "new",	  [BY_REALLOC] = "realloc",
	};
	return names[call];
}
