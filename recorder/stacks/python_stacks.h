/* Puts a thread's Python frames in place of the interpreter's loop in its native stack. */
#pragma once

#include "recorder/kernel/core.h"
#include "recorder/targets/processes.h"
#include "recorder/targets/python.h"

/* What is known of the Python in one process image. */
struct python_process {
	struct python_binary binary; /* zeroed if there is none */
	uint64_t runtime; /* the address of _PyRuntime in the process */
	bool has_hooks; /* the agent has tried to set those of --python-objects */
	bool is_told; /* the BPF programs know of it */
	uint32_t unknown_frame; /* for the words that `frames` lacks, or 0 */
	uint32_t generated_count; /* of the frames in files with names such as <string> */
	struct map frames; /* a word to its frame's id */
	struct map stacks; /* a hash of a native stack and words to the id of both together */
};

void python_process_deinit(struct python_process *python);
void python_process_mark_rows(struct python_process *python, struct catalog_marks *marks);

/* Finds interpreters as they are mapped or inherited. `core` is NULL without BPF programs. */
MUST_CHECK struct error *python_notice(struct pipeline *pipeline, const struct core *core,
				       const struct process_change *change);

/* Lets the BPF programs read the process's Python frames, if they were loaded after it began. */
void python_tell_programs(const struct core *core, const struct process *process);

/* As common/python/frames.h describes them. */
struct python_words {
	const uint64_t *words;
	size_t count;
	bool cut;
};

/* *stack is the native stack before, and the whole one afterwards. */
MUST_CHECK struct error *python_add_frames(struct catalog *catalog, struct process *process,
					   struct python_words list, uint32_t *stack);
