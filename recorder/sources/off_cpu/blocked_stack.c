#include "recorder/sources/off_cpu/blocked_stack.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "common/python/frames.h"
#include "common/units.h"
#include "recorder/stacks/python_outside.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/remote_read.h"

enum { MAX_STACK_BYTES = 256 * KIB };

/* A threading library puts a thread's control block just above its stack. */
static size_t stack_size(const struct wait_record *record)
{
	return MIN(record->thread_pointer - record->registers.sp, MAX_STACK_BYTES);
}

static bool still_waits(int threads, const struct wait_record *record)
{
	struct off_cpu_thread thread;
	return bpf_map_lookup_elem(threads, &record->task, &thread) == 0 && thread.wait.since &&
	       thread.wait.departed_at == record->wait.departed_at;
}

struct error *walk_blocked_thread(struct targets *targets, struct process *process,
				  const struct wait_record *record, uint32_t *stack)
{
	/* The copy is made into a record such as a program sends when it knows no rule. */
	struct wire_stack_record *begun AUTO_FREE =
		malloc(sizeof(*begun) + sizeof(struct wire_stack_copy) + stack_size(record));
	TRY_MEMORY(begun);
	*begun = (struct wire_stack_record){ .header = record->header,
					     .stack = { .epoch = record->epoch,
							.result = UNWIND_MORE,
							.registers = record->registers } };

	struct wire_stack_copy *copy = (struct wire_stack_copy *)(begun + 1);

	ssize_t size =
		remote_read(record->header.tid, record->registers.sp, copy + 1, stack_size(record));
	if (size < 0 && errno == EPERM)
		TRY(pipeline_warn(
			targets->pipeline, SOURCE_OFF_CPU, process->main_thread,
			"the stacks of threads that were waiting already are cut: reading "
			"them takes root or CAP_SYS_PTRACE"));
	struct catalog *catalog = targets->processes.catalog;
	uint64_t words[PYTHON_MAX_FRAMES];
	struct python_words python;
	TRY(python_read_thread(catalog, process, record->header.tid, record->thread_pointer, words,
			       &python));
	if (size > 0 && still_waits(targets->core->threads, record)) {
		*copy = (struct wire_stack_copy){ .pieces = { { record->registers.sp, size } } };
		begun->header.stack_bytes = sizeof(*copy) + size;
	} else {
		python.count = 0;
	}
	TRY(walk_finish(targets->core, &targets->processes, process, &begun->header,
			sizeof(*begun) + begun->header.stack_bytes, stack));
	return python_add_frames(catalog, process, python, stack);
}
