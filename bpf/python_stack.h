/* Reads the current thread's Python frames, if the recorder has found Python in its process. */
#pragma once

#include "bpf/loops.h"
#include "bpf/rules_map.h"
#include "bpf/send.h"

enum { THREAD_STATE_HINTS = 1024, DESCRIBED_PLACES = 1 << 15 };

/* Both tables are caches, which programs share without a lock. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(
		value, struct python_caches {
			__u64 thread_states[THREAD_STATE_HINTS]; /* by tid */
			__u64 described[DESCRIBED_PLACES]; /* words, mixed with the process's tag */
		});
} python_caches SEC(".maps");

static __always_inline struct python_caches *find_caches(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&python_caches, &zero);
}

static __always_inline const void *view_user(void *memory, __u64 address, __u8 size)
{
	struct python_scratch *python = memory;
	const void *view =
		bpf_probe_read_user(python->view, size, (const void *)address) ? 0 : python->view;
	/* The verifier of Linux 6.1 must see a test of the pointer, and not of the call's result.
	 */
	barrier_var(view);
	return view;
}

static __always_inline bool copy_user(void *memory, void *to, __u64 address, __u32 size)
{
	(void)memory;
	return !bpf_probe_read_user(to, size, (const void *)address);
}

static long try_thread_state(__u32 index, struct loop *loop)
{
	(void)index;
	struct python_scratch *python = &loop->scratch->python;
	return !python_search_threads(&python->layout, &python->threads,
				      thread_pointer(current_task()), view_user, python);
}
DEFINE_LOOP(try_thread_states, PYTHON_MAX_THREAD_STATES, try_thread_state)

static long take_line_byte(__u32 index, struct loop *loop)
{
	enum { STEP = PYTHON_VIEW_SIZE / 2 };

	struct python_scratch *python = &loop->scratch->python;
	if (index >= python->table_size)
		return 1;
	__u32 left = python->table_size - index;
	if (index % STEP == 0 && !view_user(python, python->walk.lines + PYTHON_BYTES_DATA + index,
					    left < STEP ? left % STEP : STEP)) {
		python->search.has_no_line = true;
		return 1;
	}
	return !python_line_search_take(&python->search, python->layout.minor,
					python->view[index % STEP]);
}
DEFINE_LOOP(take_line_bytes, PYTHON_MAX_LINE_TABLE, take_line_byte)

static FAST_NOINLINE bool send_python_place(struct loop *loop)
{
	struct python_scratch *python = &loop->scratch->python;
	python->search = python_begin_line_search(&python->walk);
	python->table_size =
		python_read_word(view_user, python, python->walk.lines + PYTHON_OBJECT_LENGTH);
	if (python->table_size > PYTHON_MAX_LINE_TABLE)
		python->search.has_no_line = true;
	else
		take_line_bytes(loop);

	struct python_place_record *record = &python->record;
	record->header = loop->scratch->record.header;
	record->header.kind = PYTHON_PLACE_RECORD;
	record->place.line = python->search.has_no_line ? 0 : python->search.line;
	__u64 size = sizeof(record->header) +
		     python_describe(&python->layout, &python->walk, &record->place, copy_user, 0);
	return record->place.name.size && send_record(loop->context, record, size, false);
}

static long walk_python_frame(__u32 index, struct loop *loop)
{
	(void)index;
	struct scratch *scratch = loop->scratch;
	struct python_scratch *python = &scratch->python;
	if (!python->walk.next_frame ||
	    !python_step(&python->layout, &python->walk, view_user, python))
		return 1;
	__u64 word = python->walk.word;
	if (!word)
		return 0;
	python->words[scratch->record.stack.python_count++ % PYTHON_MAX_FRAMES] = word;
	/* Perf buffers keep the order of one CPU's records only. */
	__u64 mark = python_mix((word | PYTHON_ENDS_RUN) + scratch->record.stack.epoch,
				(__u64)scratch->record.header.pid << 32 |
					(settings.ring_size ? 0 : bpf_get_smp_processor_id()));
	struct python_caches *caches = find_caches();
	if (!caches)
		return 1;
	__u64 *described = &caches->described[mark % DESCRIBED_PLACES];
	if (word != PYTHON_ENDS_RUN && *described != mark && send_python_place(loop))
		*described = mark;
	return 0;
}
DEFINE_LOOP(walk_python_frames, PYTHON_MAX_FRAMES, walk_python_frame)

struct task_struct___child {
	struct task_struct *real_parent;
} RELOCATED;

/* Until the recorder has heard of a fork, the parent's entry serves. It fits no other program. */
static __always_inline const struct wire_python *find_python(__u32 pid)
{
	const struct wire_python *found = bpf_map_lookup_elem(&reel_pythons, &pid);
	if (found)
		return found;
	pid = task_pid(KERNEL_FIELD((struct task_struct___child *)current_task(), real_parent));
	return bpf_map_lookup_elem(&reel_pythons, &pid);
}

/* Fills in scratch->python.words, and their count in the record. */
static FAST_NOINLINE void take_python_stack(void *context, struct scratch *scratch)
{
	const struct wire_totals *shared = totals();
	const struct wire_python *found =
		shared && shared->any_python ? find_python(scratch->record.header.pid) : 0;
	struct python_caches *caches = find_caches();
	if (!found || !caches)
		return;

	struct loop loop = { scratch, context };
	struct python_scratch *python = &scratch->python;
	python->layout = found->layout;
	__u64 *hint = &caches->thread_states[scratch->record.header.tid % THREAD_STATE_HINTS];
	python->threads = (struct python_thread_search){ .next_state = *hint };
	try_thread_state(0, &loop);
	if (!python->threads.frame) {
		python->threads.next_state = 0;
		python->threads.next_interpreter = python_read_word(
			view_user, python, found->runtime + python->layout.runtime_interpreters);
		try_thread_states(&loop);
		*hint = python->threads.state;
	}
	python->walk.next_frame = python->threads.frame;
	python->walk.file = 0;
	walk_python_frames(&loop);
	scratch->record.stack.python_cut = python->walk.next_frame != 0;
}
