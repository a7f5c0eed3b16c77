/* Reads the Python frames of a thread that does not run, from outside its process. */
#pragma once

#include "recorder/stacks/python_stacks.h"

/* The list is empty if the thread has no such frames. `words` has room for PYTHON_MAX_FRAMES. */
MUST_CHECK struct error *python_read_thread(struct catalog *catalog, struct process *process,
					    uint32_t tid, uint64_t thread_pointer, uint64_t *words,
					    struct python_words *list);
