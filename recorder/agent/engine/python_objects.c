#include "recorder/agent/engine/python_objects.h"

#include "recorder/agent/engine/python.h"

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

/* Returns whether the interpreter has the hooks afterwards. They serve only one at a time. */
static bool set_hooks(struct python_hooks *hooks, const struct interpreter *python, bool were_set)
{
	struct code_module other;
	bool has_had_them =
		were_set && interpreter_has(python, (uintptr_t)hooks->original.allocate);
	if (were_set && !has_had_them &&
	    session.host.find_module((uintptr_t)hooks->original.allocate, &other))
		return false;
	hooks->get = symbol_find(&python->symbols, "PyMem_GetAllocator", NULL);
	hooks->set = symbol_find(&python->symbols, "PyMem_SetAllocator", NULL);
	struct python_allocator found;
	hooks->get(DOMAIN_OBJECTS, &found);
	/*
	 * Another hook is in place. If it lies over the agent's, it passes calls on to those. If it
	 * came first, its removal would take the agent's away too.
	 */
	if (found.context || !interpreter_has(python, (uintptr_t)found.allocate))
		return has_had_them;
	if (!both_domains_have(hooks, &found))
		return false;
	hooks->original = found;
	/* Python's stores order nothing, and a thread that has the GIL may call a hook at once. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	set_both_domains(hooks, &hooks->stand_in);
	return true;
}

void python_objects_watch(struct interpreter *python)
{
	struct python_hooks *hooks = session.host.python_hooks;
	uint32_t before = LOAD(hooks->state);
	if (before == HOOKS_CHANGING || LOAD(python->refuses_hooks) ||
	    !REPLACE(hooks->state, before, HOOKS_CHANGING))
		return;
	bool are_set = set_hooks(hooks, python, before == HOOKS_SET);
	STORE(python->refuses_hooks, !are_set);
	STORE(hooks->state, are_set ? HOOKS_SET : before);
	if (!are_set)
		session_report_unseen(OBSTACLE_PYTHON_HOOKED, "the objects in Python's arenas");
	REPLACE(session.memory->python_hooked_at, 0, session_stamp());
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
