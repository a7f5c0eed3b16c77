/* Reads the current thread's Python frames, if the recorder has found Python in its process. */
#pragma once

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

struct python_run {
	struct scratch *scratch;
	struct python_caches *caches;
	void *context;
};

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

static long search_thread_states(__u32 index, struct python_run *run)
{
	(void)index;
	struct python_scratch *python = &run->scratch->python;
	return !python_search_threads(&python->layout, &python->threads,
				      thread_pointer(bpf_get_current_task_btf()), view_user,
				      python);
}

static long search_line_table(__u32 index, struct python_run *run)
{
	enum { STEP = PYTHON_VIEW_SIZE / 2 };

	struct python_scratch *python = &run->scratch->python;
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

static __noinline bool send_python_place(struct python_run *run)
{
	struct python_scratch *python = &run->scratch->python;
	python->search = python_begin_line_search(&python->walk);
	python->table_size =
		python_read_word(view_user, python, python->walk.lines + PYTHON_OBJECT_LENGTH);
	if (python->table_size > PYTHON_MAX_LINE_TABLE)
		python->search.has_no_line = true;
	else
		bpf_loop(PYTHON_MAX_LINE_TABLE, search_line_table, run, 0);

	struct python_place_record *record = &python->record;
	record->header = run->scratch->record.header;
	record->header.kind = PYTHON_PLACE_RECORD;
	record->place.line = python->search.has_no_line ? 0 : python->search.line;
	__u64 size = sizeof(record->header) +
		     python_describe(&python->layout, &python->walk, &record->place, copy_user, 0);
	return record->place.name.size && send_record(run->context, record, size, false);
}

static long walk_python_frame(__u32 index, struct python_run *run)
{
	(void)index;
	struct scratch *scratch = run->scratch;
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
	__u64 *described = &run->caches->described[mark % DESCRIBED_PLACES];
	if (word != PYTHON_ENDS_RUN && *described != mark && send_python_place(run))
		*described = mark;
	return 0;
}

struct task_struct___child {
	struct task_struct *real_parent;
} RELOCATED;

/* Until the recorder has heard of a fork, the parent's entry serves. It fits no other program. */
static __always_inline const struct wire_python *find_python(__u32 pid)
{
	const struct wire_python *found = bpf_map_lookup_elem(&reel_pythons, &pid);
	if (found)
		return found;
	pid = task_pid(((struct task_struct___child *)bpf_get_current_task_btf())->real_parent);
	return bpf_map_lookup_elem(&reel_pythons, &pid);
}

/* Fills in scratch->python.words, and their count in the record. */
static __noinline void take_python_stack(void *context, struct scratch *scratch)
{
	__u32 zero = 0;
	const struct wire_totals *shared = totals();
	const struct wire_python *found =
		shared && shared->any_python ? find_python(scratch->record.header.pid) : 0;
	struct python_run run = { scratch, bpf_map_lookup_elem(&python_caches, &zero), context };
	if (!found || !run.caches)
		return;

	struct python_scratch *python = &scratch->python;
	python->layout = found->layout;
	__u64 *hint = &run.caches->thread_states[scratch->record.header.tid % THREAD_STATE_HINTS];
	python->threads = (struct python_thread_search){ .next_state = *hint };
	bpf_loop(1, search_thread_states, &run, 0);
	if (!python->threads.frame) {
		python->threads.next_state = 0;
		python->threads.next_interpreter = python_read_word(
			view_user, python, found->runtime + python->layout.runtime_interpreters);
		bpf_loop(PYTHON_MAX_THREAD_STATES, search_thread_states, &run, 0);
		*hint = python->threads.state;
	}
	python->walk.next_frame = python->threads.frame;
	python->walk.file = 0;
	bpf_loop(PYTHON_MAX_FRAMES, walk_python_frame, &run, 0);
	scratch->record.stack.python_cut = python->walk.next_frame != 0;
}
