#include "recorder/agent/engine/python_objects.h"

#include "recorder/agent/engine/session.h"

enum { HOOKS_ABSENT, HOOKS_CHANGING, HOOKS_SET };

/* PyMem_Malloc and PyObject_Malloc share one allocator. */
enum { DOMAIN_MEMORY = 1, DOMAIN_OBJECTS = 2 };

static bool both_domains_have(const struct python_hooks *hooks,
			      const struct python_allocator *expected)
{
	struct python_allocator memory;
	struct python_allocator objects;
	hooks->get(DOMAIN_MEMORY, &memory);
	hooks->get(DOMAIN_OBJECTS, &objects);
	return memcmp(&memory, expected, sizeof(memory)) == 0 &&
	       memcmp(&objects, expected, sizeof(objects)) == 0;
}

/* Neither allocator has a context, so another thread may call any mixture of the two meanwhile. */
static void set_both_domains(const struct python_hooks *hooks, const struct python_allocator *to)
{
	hooks->set(DOMAIN_MEMORY, to);
	hooks->set(DOMAIN_OBJECTS, to);
}

void python_objects_watch(const struct link_map *interpreter)
{
	static bool was_refused;

	struct python_hooks *hooks = session.host.python_hooks;
	if (LIKELY(LOAD(hooks->state) || LOAD(was_refused)) ||
	    !REPLACE(hooks->state, HOOKS_ABSENT, HOOKS_CHANGING))
		return;
	hooks->get = symbol_find(interpreter, "PyMem_GetAllocator", NULL);
	hooks->set = symbol_find(interpreter, "PyMem_SetAllocator", NULL);
	struct python_allocator found;
	hooks->get(DOMAIN_OBJECTS, &found);
	/* tracemalloc would take the agent's hooks away with its own. */
	if (found.context || !both_domains_have(hooks, &found)) {
		STORE(was_refused, true);
		session_report_unseen(OBSTACLE_PYTHON_HOOKED, "the objects in Python's arenas");
		STORE(hooks->state, HOOKS_ABSENT);
		return;
	}
	hooks->original = found;
	set_both_domains(hooks, &hooks->stand_in);
	STORE(hooks->state, HOOKS_SET);
}

void python_objects_leave(struct python_hooks *hooks)
{
	if (!REPLACE(hooks->state, HOOKS_SET, HOOKS_CHANGING))
		return;
	bool is_on_top = both_domains_have(hooks, &hooks->stand_in);
	if (is_on_top)
		set_both_domains(hooks, &hooks->original);
	STORE(hooks->state, is_on_top ? HOOKS_ABSENT : HOOKS_SET);
}
