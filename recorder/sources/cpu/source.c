/* Samples of the kernel and user stacks, taken as a perf event overflows. */
#include <errno.h>

#include "bpf/cpu_wire.h"
#include "recorder/sources/cpu/sampler.h"
#include "recorder/stacks/kernel_stacks.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/clock.h"
#include "skeletons/cpu.h"

struct cpu {
	struct recording *recording;
	struct cpu_bpf *programs;
	struct sampler sampler;
	struct kernel_stacks kernel_stacks;
	bool any_sample;
};

static bool is_wanted(const struct recording *recording)
{
	return recording->config->sources & SOURCE_CPU;
}

static struct error *create(struct recording *recording, void **state)
{
	struct cpu *cpu;
	TRY_ALLOCATE(cpu, 1);
	*state = cpu;
	cpu->recording = recording;
	TRY(sampler_init(&cpu->sampler, recording));
	recording->header.cpu_frequency = recording->config->cpu.frequency;
	TRY(catalog_add_string(&recording->catalog, cpu->sampler.name,
			       &recording->header.cpu_event));

	struct cpu_bpf *programs = cpu->programs = cpu_bpf__open();
	if (!programs)
		return error_from_errno(errno, "cannot open the sampling program");
	TRY(kernel_stacks_init(&cpu->kernel_stacks, recording, SOURCE_CPU,
			       programs->maps.kernel_stacks));
	TRY(core_load(recording->core, programs->skeleton, &programs->rodata->settings,
		      "the BPF programs that sample stacks"));
	cpu->sampler.program = bpf_program__fd(programs->progs.cpu_sample);
	return NULL;
}

static void destroy(void *state)
{
	struct cpu *cpu = state;
	sampler_deinit(&cpu->sampler);
	kernel_stacks_deinit(&cpu->kernel_stacks);
	cpu_bpf__destroy(cpu->programs);
	free(cpu);
}

static struct error *start(void *state)
{
	return sampler_start(&((struct cpu *)state)->sampler);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct cpu *cpu = state;
	if (!change->watch_broken || target_is_machine_wide(&cpu->recording->config->target))
		return NULL;
	struct error *error AUTO_ERROR = sampler_add_thread(&cpu->sampler, change->process->pid);
	if (error)
		return recording_warn(cpu->recording, SOURCE_CPU, change->process, "%s",
				      error_message(error));
	return recording_add_gap(cpu->recording, SOURCE_CPU, change->process, change->time,
				 clock_now(), "an exec that changed privileges ended the sampling");
}

static struct error *take_record(void *state, const struct source_record *record)
{
	struct cpu *cpu = state;
	struct recording *recording = cpu->recording;
	const struct wire_header *header = record->header;
	if (header->kind == KERNEL_STACK_RECORD)
		return kernel_stacks_take_record(&cpu->kernel_stacks, record);

	const struct cpu_body *body = &((const struct cpu_record *)header)->body;
	struct event event = {
		.time = header->time,
		.kind = EVENT_CPU_SAMPLE,
		.thread = record->thread,
		.sample = { body->period, body->cpu },
	};
	if (header->kind == CPU_RECORD_USER_STACK)
		TRY(walk_finish(recording->core, &recording->processes, record->process, header,
				record->size, &event.stack));
	TRY(kernel_stacks_add(&cpu->kernel_stacks, body->kernel_stack, header->time, &event.stack));
	if (header->kind == CPU_RECORD_IDLE_TASK &&
	    !kernel_stack_is_in_interrupt(&recording->catalog, event.stack))
		return NULL;
	cpu->any_sample = true;
	return order_add(&recording->order, &event);
}

static struct error *stop(void *state, uint64_t time)
{
	(void)time;
	sampler_deinit(&((struct cpu *)state)->sampler);
	return NULL;
}

static struct error *finish(void *state)
{
	const struct cpu *cpu = state;
	return cpu->any_sample
		       ? NULL
		       : recording_warn(cpu->recording, SOURCE_CPU, NULL,
					"no sample was taken: the target hardly ran; record "
					"for longer, or raise the rate with --cpu=HZ");
}

const struct source_type cpu_source = {
	.source = SOURCE_CPU,
	.is_wanted = is_wanted,
	.uses_bpf = true,
	.create = create,
	.destroy = destroy,
	.start = start,
	.notice = notice,
	.take_record = take_record,
	.stop = stop,
	.finish = finish,
};
