/* Samples of the kernel and user stacks, taken as a perf event overflows. */
#include <errno.h>

#include "bpf/cpu_wire.h"
#include "common/units.h"
#include "recorder/sources/cpu/sampler.h"
#include "recorder/sources/source.h"
#include "recorder/stacks/kernel_stacks.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/clock.h"
#include "skeletons/cpu.h"

struct cpu {
	struct pipeline *pipeline;
	struct targets *targets;
	struct cpu_bpf *programs;
	struct sampler sampler;
	struct kernel_stacks kernel_stacks;
	bool any_sample;
	uint64_t sampled; /* the sum of the samples' periods */
	uint64_t counted; /* by the threads' own events; 0 if they have none */
};

static struct error *create(void *state, const struct source_context *context)
{
	struct cpu *cpu = state;
	const struct cpu_config *config = context->config;
	struct pipeline *pipeline = cpu->pipeline = context->pipeline;
	cpu->targets = context->targets;
	TRY(sampler_init(&cpu->sampler, config));
	cpu->sampler.is_on_cpus |= target_is_machine_wide(cpu->targets->config);
	pipeline->header.cpu_frequency = config->frequency;
	pipeline->header.cpu_period = config->period;
	TRY(catalog_add_string(&pipeline->catalog, cpu->sampler.name, &pipeline->header.cpu_event));

	struct cpu_bpf *programs = cpu->programs = cpu_bpf__open();
	if (!programs)
		return error_from_errno(errno, "cannot open the sampling program");
	TRY(choose_build(programs->skeleton));
	TRY(kernel_stacks_init(&cpu->kernel_stacks, pipeline, SOURCE_CPU, context->kernel_names,
			       programs->maps.kernel_stacks));
	cpu->kernel_stacks.starts_exactly = true;
	programs->rodata->period_is_time =
		pipeline->header.sources & SOURCE_OFF_CPU && sampler_counts_time(&cpu->sampler);
	TRY(core_load(context->core, programs->skeleton, &programs->rodata->settings,
		      "the BPF programs that sample stacks"));
	cpu->sampler.program = bpf_program__fd(programs->progs.cpu_sample);
	return NULL;
}

static void destroy(void *state)
{
	struct cpu *cpu = state;
	descriptors_close(&cpu->sampler.events);
	kernel_stacks_deinit(&cpu->kernel_stacks);
	cpu_bpf__destroy(cpu->programs);
}

static struct error *start(void *state)
{
	struct cpu *cpu = state;
	struct event_opener opener = { sampler_open, &cpu->sampler, &cpu->sampler.events,
				       SOURCE_CPU,
				       "threads kept starting while the recorder attached, and "
				       "some of those may have no samples; --cgroup misses none" };
	return cpu->sampler.is_on_cpus ? cpu_events_open(opener)
				       : target_events_open(cpu->targets, opener);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct cpu *cpu = state;
	if (!change->watch_broken || cpu->sampler.is_on_cpus)
		return NULL;
	struct event_place main_thread = { (int)change->process->pid, -1, false };
	struct error *error AUTO_ERROR = sampler_open(&cpu->sampler, main_thread);
	if (error)
		return pipeline_warn(cpu->pipeline, SOURCE_CPU, change->process->main_thread, "%s",
				     error_message(error));
	return pipeline_add_gap(cpu->pipeline, SOURCE_CPU, change->process->main_thread,
				change->time, clock_now(),
				"an exec that changed privileges ended the sampling");
}

static struct error *take_record(void *state, const struct source_record *record)
{
	struct cpu *cpu = state;
	const struct wire_header *header = record->header;
	if (header->kind == KERNEL_STACK_RECORD)
		return kernel_stacks_take_record(&cpu->kernel_stacks, header, record->size);

	const struct cpu_body *body = &((const struct cpu_record *)header)->body;
	struct event event = {
		.time = header->time,
		.kind = EVENT_CPU_SAMPLE,
		.thread = record->thread,
		.sample = { body->period, body->cpu },
	};
	if (header->kind == CPU_RECORD_USER_STACK)
		TRY(walk_finish(cpu->targets->core, &cpu->targets->processes, record->process,
				header, record->size, &event.stack));
	TRY(kernel_stacks_add(&cpu->kernel_stacks, body->kernel_stack, header->time, &event.stack));
	if (header->kind == CPU_RECORD_IDLE_TASK &&
	    !kernel_stack_is_in_interrupt(&cpu->pipeline->catalog, event.stack))
		return NULL;
	cpu->any_sample = true;
	cpu->sampled += event.sample.period;
	return order_add(&cpu->pipeline->order, &event);
}

static struct error *stop(void *state, uint64_t time UNUSED)
{
	struct cpu *cpu = state;
	if (!cpu->sampler.is_on_cpus)
		cpu->counted = sampler_count(&cpu->sampler);
	descriptors_close(&cpu->sampler.events);
	return NULL;
}

/* The kernel's count of the same events shows how far the samples are off. */
static struct error *check_total(const struct cpu *cpu)
{
	enum { TOLERATED_PART = 20 };

	uint64_t difference = MAX(cpu->sampled, cpu->counted) - MIN(cpu->sampled, cpu->counted);
	if (!cpu->counted || difference <= cpu->counted / TOLERATED_PART)
		return NULL;
	return pipeline_warn(cpu->pipeline, SOURCE_CPU, EVERY_PROCESS,
			     "the samples stand for %s %s, but the kernel counted %s: %s",
			     format_count(cpu->sampled).text, cpu->sampler.name,
			     format_count(cpu->counted).text,
			     cpu->pipeline->header.cpu_period
				     ? "each thread's last period has no sample, so give a shorter "
				       "--cpu-period"
				     : "a rate suits neither bursts nor short threads, so give a "
				       "fixed --cpu-period");
}

static struct error *finish(void *state)
{
	const struct cpu *cpu = state;
	if (cpu->any_sample || cpu->counted)
		return check_total(cpu);
	/* The waits then account for the target's time. */
	if (cpu->pipeline->header.sources & SOURCE_OFF_CPU)
		return NULL;
	const char *cause = "the target hardly ran; record for longer, raise the rate with "
			    "--cpu=HZ, or see where it waits with --off-cpu";
	return pipeline_warn(cpu->pipeline, SOURCE_CPU, EVERY_PROCESS, "no sample was taken: %s",
			     cpu->targets->processes.lacks_children ? SILENCE_OF_PARENTS : cause);
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	kernel_stacks_mark_rows(&((struct cpu *)state)->kernel_stacks, marks);
}

const struct source_type cpu_source = {
	.state_size = sizeof(struct cpu),
	.wire = WIRE_CPU,
	.source = SOURCE_CPU,
	.create = create,
	.destroy = destroy,
	.start = start,
	.notice = notice,
	.take_record = take_record,
	.mark_rows = mark_rows,
	.stop = stop,
	.finish = finish,
};
