#include "recorder/stacks/python_outside.h"

#include "recorder/stacks/python_places.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/system/remote_read.h"

struct remote_memory {
	uint32_t tid;
	uint64_t view[PYTHON_VIEW_SIZE / sizeof(uint64_t)];
};

static bool copy(void *memory, void *to, __u64 address, __u32 size)
{
	return remote_read(((struct remote_memory *)memory)->tid, address, to, size) == size;
}

static const void *view(void *memory, __u64 address, __u8 size)
{
	uint64_t *bytes = ((struct remote_memory *)memory)->view;
	return copy(memory, bytes, address, size) ? bytes : NULL;
}

static uint64_t find_first_frame(const struct python_process *python, struct remote_memory *memory,
				 uint64_t thread_pointer)
{
	const struct python_layout *layout = &python->binary.layout;
	struct python_thread_search search = {
		.next_interpreter = python_read_word(view, memory,
						     python->runtime + layout->runtime_interpreters)
	};
	for (int steps = 0; steps < PYTHON_MAX_THREAD_STATES &&
			    python_search_threads(layout, &search, thread_pointer, view, memory);)
		steps++;
	return search.frame;
}

static uint32_t find_line(const struct python_layout *layout, const struct python_walk *walk,
			  struct remote_memory *memory)
{
	struct python_line_search search = python_begin_line_search(walk);
	uint64_t size = python_read_word(view, memory, walk->lines + PYTHON_OBJECT_LENGTH);
	uint8_t *table AUTO_FREE = size && size <= PYTHON_MAX_LINE_TABLE ? malloc(size) : NULL;
	return table && copy(memory, table, walk->lines + PYTHON_BYTES_DATA, size)
		       ? python_find_line(search, layout->minor, table, size)
		       : 0;
}

struct error *python_read_thread(struct catalog *catalog, struct process *process, uint32_t tid,
				 uint64_t thread_pointer, uint64_t *words,
				 struct python_words *list)
{
	*list = (struct python_words){ .words = words };
	if (!process->stacks || !process->stacks->python.runtime)
		return NULL;
	const struct python_process *python = &process->stacks->python;
	const struct python_layout *layout = &python->binary.layout;
	struct remote_memory memory = { .tid = tid };
	struct python_walk walk = { .next_frame =
					    find_first_frame(python, &memory, thread_pointer) };
	for (int steps = 0; walk.next_frame && steps < PYTHON_MAX_FRAMES; steps++) {
		if (!python_step(layout, &walk, view, &memory))
			break;
		if (walk.word)
			words[list->count++] = walk.word;
		if (walk.word <= PYTHON_ENDS_RUN ||
		    map_find(&python->frames, walk.word | PYTHON_ENDS_RUN))
			continue;
		struct python_place place = { .line = find_line(layout, &walk, &memory) };
		size_t size = python_describe(layout, &walk, &place, copy, &memory);
		TRY(python_place_take(catalog, process, &place, size));
	}
	list->cut = walk.next_frame;
	return NULL;
}
