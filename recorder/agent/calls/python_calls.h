/* The functions that stand in for Python's allocator of objects; see engine/python_objects.h. */
#pragma once

#include "recorder/agent/calls/nesting.h"
#include "recorder/agent/engine/python_objects.h"

/* Returns the host's hooks, with `stand_in` filled in. */
struct python_hooks *python_calls_prepare(void);

/* Each host defines these three. */

struct python_hooks *host_python_hooks(void);

/* The calling thread's state, or NULL if this call cannot be recorded. */
struct caller *host_enter(void);
void host_leave(struct caller *caller);
