/* The time that threads spend blocked or in a run queue, with their stacks. */
#include <bpf/bpf.h>
#include <errno.h>

#include "recorder/sources/off_cpu/blocked_stack.h"
#include "recorder/sources/off_cpu/config.h"
#include "recorder/sources/off_cpu/waits.h"
#include "recorder/sources/source.h"
#include "recorder/stacks/kernel_stacks.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/pace.h"
#include "skeletons/off_cpu.h"

struct off_cpu {
	struct pipeline *pipeline;
	struct targets *targets;
	struct off_cpu_bpf *programs;
	volatile struct off_cpu_control *control;
	struct kernel_stacks kernel_stacks;
	struct waits waits;
	uint64_t sweep_due;
	uint64_t updated_at; /* the records up to this time are read before the next release */
};

static struct error *create(void *state, const struct source_context *context)
{
	struct off_cpu *source = state;
	const struct off_cpu_config *config = context->config;
	struct pipeline *pipeline = source->pipeline = context->pipeline;
	source->targets = context->targets;
	pipeline->header.shortest_exact_wait = config->shortest_exact;
	TRY(waits_init(&source->waits, pipeline));

	struct off_cpu_bpf *programs = source->programs = off_cpu_bpf__open();
	if (!programs)
		return error_from_errno(errno, "cannot open the programs that follow waits");
	TRY(choose_build(programs->skeleton));
	TRY(kernel_stacks_init(&source->kernel_stacks, pipeline, SOURCE_OFF_CPU,
			       context->kernel_names, NULL));
	TRY(core_load(context->core, programs->skeleton, &programs->rodata->settings,
		      "the BPF programs that follow waits"));
	source->control = &programs->bss->control;
	source->control->shortest_exact = config->shortest_exact;
	source->control->shortest_announced = MAX(config->shortest_exact, SHORTEST_ANNOUNCED_WAIT);
	return NULL;
}

static void destroy(void *state)
{
	struct off_cpu *source = state;
	waits_deinit(&source->waits);
	kernel_stacks_deinit(&source->kernel_stacks);
	off_cpu_bpf__destroy(source->programs);
}

/* The program writes nothing to the iterator: its records come as all others do. */
static struct error *sweep(struct off_cpu *source)
{
	struct pace pace = pace_begin();
	source->control->unannounced = 0;
	int iterator AUTO_CLOSE = bpf_iter_create(bpf_link__fd(source->programs->links.sweep));
	if (iterator < 0)
		return error_from_errno(errno, "cannot look for waiting threads");
	while (read(iterator, &(char){ 0 }, 1) < 0) {
		if (errno != EAGAIN)
			return error_from_errno(errno, "cannot look for waiting threads");
	}
	/* What found no room in the buffer is tried again as soon as that has been read. */
	source->sweep_due = source->control->unannounced ? 0 : pace_next_time(pace);
	return NULL;
}

static struct error *start(void *state)
{
	struct off_cpu *source = state;
	source->control->began_at = clock_now();
	return sweep(source);
}

static struct error *update(void *state, struct round_wishes *wishes UNUSED)
{
	struct off_cpu *source = state;
	if (source->control->began_at && clock_now() >= source->sweep_due)
		TRY(sweep(source));
	source->updated_at = clock_now();
	return NULL;
}

static struct error *name_wait(struct off_cpu *source, const struct source_record *record,
			       struct wait_report *report)
{
	const struct wait_record *sent = (const void *)record->header;
	size_t fixed_size = offsetof(struct wait_record, kernel_stack);
	if (record->size < fixed_size || (record->size - fixed_size) / 8 < sent->kernel_frames)
		return error_create("a BPF program sent a malformed wait");
	report->wait = sent->wait;
	report->weight = sent->weight;
	TRY(kernel_stacks_name(&source->kernel_stacks, sent->kernel_stack, sent->kernel_frames,
			       report->time, &report->kernel_stack));
	report->kernel_stack =
		kernel_stack_without_switch(source->kernel_stacks.catalog, report->kernel_stack);
	if (report->kind != OFF_CPU_WAIT_OPEN || sent->wait.stack != DEPARTURE_STACK_MISSING)
		return NULL;
	report->has_user_stack = true;
	return walk_blocked_thread(source->targets, record->process, sent, &report->user_stack);
}

static struct error *take_record(void *state, const struct source_record *record)
{
	struct off_cpu *source = state;
	const struct wire_header *header = record->header;
	struct wait_report report = { .time = header->time,
				      .task = *(const uint64_t *)(header + 1),
				      .thread = record->thread,
				      .kind = header->kind };
	if (header->kind == OFF_CPU_DEPARTURE) {
		report.wait.departed_at = header->time;
		report.has_user_stack = true;
		TRY(walk_finish(source->targets->core, &source->targets->processes, record->process,
				header, record->size, &report.user_stack));
	} else if (header->kind != OFF_CPU_THREAD_ENDED) {
		TRY(name_wait(source, record, &report));
	}
	return waits_add(&source->waits, report);
}

static struct error *release(void *state, uint64_t until UNUSED)
{
	struct off_cpu *source = state;
	if (source->waits.stopped_at == UINT64_MAX)
		return waits_settle(&source->waits, source->updated_at);
	TRY(waits_settle(&source->waits, UINT64_MAX));
	return waits_end_open(&source->waits);
}

/* The last sweep finds the open waits of any length. */
static struct error *stop(void *state, uint64_t time)
{
	struct off_cpu *source = state;
	source->waits.stopped_at = time;
	source->control->shortest_announced = 0;
	TRY(sweep(source));
	source->control->began_at = 0;
	uint64_t lost = source->control->unannounced;
	if (lost)
		TRY(pipeline_add_loss(source->pipeline, SOURCE_OFF_CPU, EVERY_PROCESS, time, time,
				      lost, ""));
	if (!source->control->was_full)
		return NULL;
	return pipeline_warn(source->pipeline, SOURCE_OFF_CPU, EVERY_PROCESS,
			     "the targets had more than %s threads, and the waits of some are "
			     "missing",
			     format_count(OFF_CPU_MAX_THREADS).text);
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	waits_mark_rows(&((struct off_cpu *)state)->waits, marks);
}

const struct source_type off_cpu_source = {
	.state_size = sizeof(struct off_cpu),
	.wire = WIRE_OFF_CPU,
	.source = SOURCE_OFF_CPU,
	.create = create,
	.destroy = destroy,
	.start = start,
	.update = update,
	.take_record = take_record,
	.release = release,
	.mark_rows = mark_rows,
	.stop = stop,
};
