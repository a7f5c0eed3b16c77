#include "recorder/sources/cpu/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "recorder/kernel/perf_names.h"
#include "recorder/targets/every_thread.h"

static struct error *try_event(struct sampler *sampler, const char *name)
{
	struct perf_event_attr *attributes = &sampler->attributes;
	sampler->name = name;
	TRY(event_name_parse(name, attributes));
	attributes->freq = attributes->disabled = true;
	attributes->sample_freq = sampler->recording->config->cpu.frequency;
	attributes->sample_type = PERF_SAMPLE_PERIOD;
	/* The interrupt comes later than a precise sample, so these must be taken along with it. */
	if (attributes->precise_ip) {
		attributes->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_INTR;
		attributes->sample_regs_intr = UNWIND_PERF_REGISTERS;
	}
	int event AUTO_CLOSE = perf_event_open(attributes, 0, -1, 0);
	if (event >= 0)
		return NULL;
	if (errno == EACCES || errno == EPERM)
		return error_from_errno(
			errno, "cannot sample %s: run as root, or grant CAP_PERFMON", name);
	if (errno == ENOENT || errno == ENODEV || errno == EOPNOTSUPP || errno == EINVAL)
		return error_create("this machine cannot sample %s%s; cpu-clock works everywhere",
				    name, errno == ENOENT ? ": it has no such counter" : "");
	return error_from_errno(errno, "cannot sample %s", name);
}

struct error *sampler_init(struct sampler *sampler, struct recording *recording)
{
	*sampler = (struct sampler){ .recording = recording };
	const struct record_config *config = recording->config;
	uint64_t limit = perf_event_limit("max_sample_rate");
	if (config->cpu.frequency > limit)
		return error_create("--cpu: this kernel takes at most %" PRIu64
				    " samples a second: "
				    "ask for fewer, or raise kernel.perf_event_max_sample_rate",
				    limit);
	if (config->cpu.event)
		return try_event(sampler, config->cpu.event);

	/* Where there are two kinds of core, an event for cycles would count on only one. */
	if (access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0)
		return try_event(sampler, "cpu-clock");
	struct error *error AUTO_ERROR = try_event(sampler, "cycles");
	return error ? try_event(sampler, "cpu-clock") : NULL;
}

void sampler_deinit(struct sampler *sampler)
{
	VECTOR_FOR_EACH(event, &sampler->events)
		close(*event);
	vector_deinit(&sampler->events);
}

static struct error *add_event(struct sampler *sampler, int tid, int cpu, bool from_exec)
{
	struct perf_event_attr attributes = sampler->attributes;
	attributes.inherit = tid > 0;
	attributes.enable_on_exec = from_exec;
	int event AUTO_CLOSE = perf_event_open(&attributes, tid, cpu, 0);
	if (event < 0 && errno == ESRCH)
		return NULL;
	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, sampler->program) != 0 ||
	    (!from_exec && ioctl(event, PERF_EVENT_IOC_ENABLE, 0) != 0))
		return error_from_errno(errno, "cannot sample %s on %s %d", sampler->name,
					tid > 0 ? "thread" : "CPU", tid > 0 ? tid : cpu);
	return VECTOR_PUSH(&sampler->events, take_descriptor(&event));
}

struct error *sampler_add_thread(struct sampler *sampler, uint32_t tid)
{
	return add_event(sampler, (int)tid, -1, false);
}

static struct error *open_on_thread(void *sampler, uint32_t tid)
{
	return sampler_add_thread(sampler, tid);
}

static void close_all(void *sampler)
{
	sampler_deinit(sampler);
}

static struct error *sample_running_processes(struct sampler *sampler)
{
	bool complete;
	TRY(open_on_every_thread(sampler->recording,
				 (struct thread_events){ open_on_thread, close_all, sampler },
				 &complete));
	return complete ? NULL
			: recording_warn(sampler->recording, SOURCE_CPU, NULL,
					 "threads kept starting while the recorder attached, and "
					 "some of those may have no samples; --cgroup misses none");
}

struct error *sampler_start(struct sampler *sampler)
{
	const struct recording *recording = sampler->recording;
	if (recording->config->target.command)
		return add_event(sampler, recording->launch.pid, -1, true);
	if (!target_is_machine_wide(&recording->config->target))
		return sample_running_processes(sampler);
	cpu_vector cpus CLEANUP(vector_deinit) = { 0 };
	TRY(list_online_cpus(&cpus));
	VECTOR_FOR_EACH(cpu, &cpus)
		TRY(add_event(sampler, -1, *cpu, false));
	return NULL;
}
