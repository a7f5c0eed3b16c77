#include "recorder/sources/cpu/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "recorder/kernel/perf_names.h"

/* The kernel would lengthen a shorter one, and the samples would not say so. */
enum { SHORTEST_CLOCK_PERIOD = 10000 };

bool sampler_counts_time(const struct sampler *sampler)
{
	const struct perf_event_attr *attributes = &sampler->attributes;
	return attributes->type == PERF_TYPE_SOFTWARE &&
	       (attributes->config == PERF_COUNT_SW_CPU_CLOCK ||
		attributes->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Other events come in bursts, so on a CPU other processes would set their period and cost. */
static bool measures_cpu_time(const struct perf_event_attr *attributes)
{
	if (attributes->type == PERF_TYPE_HARDWARE)
		return attributes->config == PERF_COUNT_HW_CPU_CYCLES;
	return attributes->type == PERF_TYPE_SOFTWARE &&
	       attributes->config == PERF_COUNT_SW_CPU_CLOCK;
}

static struct error *try_event(struct sampler *sampler, const char *name,
			       const struct cpu_config *config)
{
	struct perf_event_attr *attributes = &sampler->attributes;
	sampler->name = name;
	TRY(event_name_parse(name, attributes));
	sampler->is_on_cpus = measures_cpu_time(attributes);
	if (config->period && config->period < SHORTEST_CLOCK_PERIOD &&
	    sampler_counts_time(sampler))
		return error_create("--cpu-period: that of %s is in nanoseconds, and at least %d",
				    name, SHORTEST_CLOCK_PERIOD);
	attributes->disabled = true;
	attributes->freq = !config->period;
	attributes->sample_period = config->period ?: config->frequency;
	/* With this bit, a software event ignores a fixed period and overflows every time. */
	attributes->sample_type = config->period ? 0 : PERF_SAMPLE_PERIOD;
	/*
	 * A precise (PEBS or IBS) sample is taken before its interrupt arrives, so the stack and
	 * registers must be captured with the sample rather than in the handler.
	 */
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

struct error *sampler_init(struct sampler *sampler, const struct cpu_config *config)
{
	*sampler = (struct sampler){ 0 };
	uint64_t limit = perf_event_limit("max_sample_rate");
	if (config->frequency > limit)
		return error_create("--cpu: this kernel takes at most %" PRIu64
				    " samples a second: "
				    "ask for fewer, or raise kernel.perf_event_max_sample_rate",
				    limit);
	if (config->event)
		return try_event(sampler, config->event, config);

	/* Where there are two kinds of core, an event for cycles would count on only one. */
	if (access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0)
		return try_event(sampler, "cpu-clock", config);
	struct error *error AUTO_ERROR = try_event(sampler, "cycles", config);
	return error ? try_event(sampler, "cpu-clock", config) : NULL;
}

uint64_t sampler_count(const struct sampler *sampler)
{
	uint64_t sum = 0;
	VECTOR_FOR_EACH(event, &sampler->events) {
		uint64_t count;
		sum += read(*event, &count, sizeof(count)) == sizeof(count) ? count : 0;
	}
	return sum;
}

struct error *sampler_open(void *context, struct event_place place)
{
	struct sampler *sampler = context;
	int tid = place.tid;
	struct perf_event_attr attributes = sampler->attributes;
	attributes.inherit = tid > 0;
	attributes.enable_on_exec = place.from_exec;
	int event AUTO_CLOSE = perf_event_open(&attributes, tid, place.cpu, 0);
	if (event < 0 && errno == ESRCH)
		return NULL;
	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, sampler->program) != 0 ||
	    (!place.from_exec && ioctl(event, PERF_EVENT_IOC_ENABLE, 0) != 0))
		return error_from_errno(errno, "cannot sample %s on %s %d", sampler->name,
					tid > 0 ? "thread" : "CPU", tid > 0 ? tid : place.cpu);
	return VECTOR_PUSH(&sampler->events, take_descriptor(&event));
}
