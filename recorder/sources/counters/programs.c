#include "recorder/sources/counters/programs.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "recorder/kernel/perf_event.h"

/* Replaces *opened, which is NULL or what an earlier attempt has left. */
static struct error *open_programs(struct counting_settings settings, struct counters_bpf **opened)
{
	counters_bpf__destroy(*opened);
	*opened = counters_bpf__open();
	if (!*opened)
		return error_from_errno(errno, "cannot open the counting BPF programs");
	TRY(choose_build((*opened)->skeleton));
	(*opened)->rodata->counting = settings;
	for (struct bpf_program *program = NULL;
	     (program = bpf_object__next_program((*opened)->obj, program));)
		bpf_program__set_autoload(program, false);
	return NULL;
}

struct error *counting_programs_load(const struct counting_programs *programs,
				     struct counters_bpf *copy)
{
	return core_load(programs->core, copy->skeleton, &copy->rodata->settings,
			 "the counting BPF programs");
}

static struct error *load_first(struct counting_programs *programs,
				struct counting_settings settings, bool for_user_functions)
{
	TRY(open_programs(settings, &programs->first));
	struct counters_bpf *first = programs->first;
	bpf_program__set_autoload(first->progs.count_switch, settings.counter_count);
	bpf_program__set_autoload(first->progs.count_task_end, true);
	bpf_map__set_max_entries(first->maps.cpu_events,
				 libbpf_num_possible_cpus() * WIRE_EVENTS_PER_CPU);
	programs->on_user_probe = PROBE_PROGRAM(first, count_user);
	if (for_user_functions) {
		bpf_program__set_autoload(first->progs.count_user, true);
		probe_program_prepare(programs->on_user_probe);
	} else {
		bpf_map__set_max_entries(first->maps.open_user_calls, 1);
	}
	return counting_programs_load(programs, first);
}

static struct error *open_event(struct counting_programs *programs, const struct counter *counter,
				int cpu, unsigned column)
{
	/*
	 * Programs that cannot read the enabled and running times would not notice multiplexing.
	 * The event is then pinned, so that it either counts all the time or fails to read.
	 */
	struct perf_event_attr attributes = counter->attributes;
	attributes.pinned =
		counter_is_software(counter) || !programs->first->rodata->counting.reads_times;
	int event AUTO_CLOSE = perf_event_open(&attributes, -1, cpu, 0);
	/* A CPU has just gone offline, or is of another kind than the one that has the counter. */
	if (event < 0 && (errno == ENODEV || errno == ENOENT))
		return NULL;
	uint32_t index = cpu * WIRE_EVENTS_PER_CPU + column;
	if (event < 0 || bpf_map_update_elem(bpf_map__fd(programs->first->maps.cpu_events), &index,
					     &event, BPF_ANY) != 0)
		return counter_refused(counter->name);
	return VECTOR_PUSH(&programs->events, take_descriptor(&event));
}

struct error *counting_programs_init(struct counting_programs *programs, const struct core *core,
				     const struct counter_set *set, const count_requests *requests)
{
	static const struct counter sentinel = {
		"on every CPU", { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY }
	};

	bool for_user_functions = count_requests_have(requests, COUNT_USER);
	*programs = (struct counting_programs){ .core = core };
	struct counting_settings settings = { .counter_count = set->count };
	for (unsigned index = 0; index < set->count; index++)
		settings.reads_times |= !counter_is_software(&set->counters[index]);
	struct error *error = load_first(programs, settings, for_user_functions);
	if (error && settings.reads_times) {
		error_destroy(error);
		settings.reads_times = false;
		error = load_first(programs, settings, for_user_functions);
	}
	if (error || !set->count || core->load_only)
		return error;

	cpu_vector cpus CLEANUP(vector_deinit) = { 0 };
	TRY(list_online_cpus(&cpus));
	VECTOR_FOR_EACH(cpu, &cpus) {
		TRY(open_event(programs, &sentinel, *cpu, WIRE_MAX_COUNTERS));
		for (unsigned index = 0; index < set->count; index++)
			TRY(open_event(programs, &set->counters[index], *cpu, index));
	}
	return NULL;
}

void counting_programs_deinit(struct counting_programs *programs)
{
	counters_bpf__destroy(programs->first);
	descriptors_close(&programs->events);
}

struct error *counting_programs_open_copy(const struct counting_programs *programs,
					  uint32_t function, struct counters_bpf **copy)
{
	const struct counters_bpf *first = programs->first;
	struct counting_settings settings = first->rodata->counting;
	settings.function = function;
	TRY(open_programs(settings, copy));
	return core_share_maps(first->obj, (*copy)->obj);
}
