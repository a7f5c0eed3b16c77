#include "recorder/cli/combinations.h"

#include <string.h>

#include "common/units.h"
#include "format/event.h"

/* Some options imply their source, and the heap is recorded if nothing else is. */
static void settle_sources(struct record_config *config)
{
	if (config->scan.is_wanted || config->scan.is_census || config->python_objects)
		config->sources |= SOURCE_HEAP;
	if (config->cpu.event || config->cpu.period)
		config->sources |= SOURCE_CPU;
	if (config->sources & SOURCE_CPU && !config->cpu.frequency && !config->cpu.period)
		config->cpu.frequency = CPU_DEFAULT_FREQUENCY;
	/* Only time can be added to that of the waits. */
	if (config->sources & SOURCE_OFF_CPU && !config->cpu.event && !config->cpu.period)
		config->cpu.event = "cpu-clock";
	if (config->counters.functions.count || config->counters.lists.count)
		config->sources |= SOURCE_COUNTERS;
	config->sources = config->sources ?: SOURCE_HEAP;
}

static struct error *settle_target(struct target_config *target, bool is_census)
{
	bool all = target->kind == TARGET_ALL;
	bool by_name = target->names.count || target->units.count;
	if (by_name && (target->command || target->cgroup || all))
		return error_create("%s and %s%s each say whom to record: choose one",
				    target->names.count ? "--name" : "--unit",
				    target->command ? "the command " : "",
				    target->command ? target->command[0]
				    : all	    ? "-a"
						    : "--cgroup");
	if (target->children && !target->pids.count && !by_name)
		return error_create(
			"--children adds the descendants of the processes that -p gives, and there "
			"is no -p: other targets include theirs anyway");
	target->children |= by_name;
	if ((target->command || target->pids.count) + !!target->cgroup + all > 1)
		return error_create(
			"a command, -p, --cgroup and -a each say whom to record: choose one");
	if (target->command)
		target->kind = TARGET_COMMAND;
	else if (target->follow && target->units.count && !target->pids.count &&
		 !target->names.count)
		target->kind = TARGET_UNITS;
	else if (target->pids.count || by_name)
		target->kind = TARGET_PIDS;
	else if (target->cgroup)
		target->kind = TARGET_CGROUP;
	else if (!all)
		return error_create("nothing to record: give %s; see reel-record --help",
				    is_census ? "-p PID or --name NAME" : "-- COMMAND or -p PID");
	return NULL;
}

/* An optional value that lacks its = sign would be taken for the command. */
static bool command_is_duration(const struct target_config *target)
{
	uint64_t duration;
	struct error *no_duration AUTO_ERROR =
		parse_duration(target->command ? target->command[0] : "", &duration);
	return target->command && !no_duration;
}

static struct error *settle_scan(struct record_config *config, bool names_sources)
{
	struct scan_config *scan = &config->scan;
	const struct output_config *output = &config->output;
	char *const *command = config->target.command;
	if (scan->is_wanted && !scan->interval && command_is_duration(&config->target))
		return error_create("%s is no command; an interval is written --scan=%s",
				    command[0], command[0]);
	if (scan->max_pause && !scan->is_wanted && !scan->is_census)
		return error_create(
			"--max-pause limits a scan: add --scan or --census, or leave it out");
	if (scan->is_census && command)
		return error_create(
			"--census looks at processes that run already: give -p, --name or "
			"--unit, or scan the command with --scan");
	if (scan->is_census &&
	    (names_sources || config->sources != SOURCE_HEAP || scan->is_wanted || config->via ||
	     config->sample_interval || config->max_overhead || config->duration ||
	     config->target.follow || output_has_series(output)))
		return error_create(
			"--census records nothing, and ends after one scan: leave out the "
			"options of a recording, or give --scan in its place");
	scan->is_wanted |= scan->is_census;
	scan->max_pause = scan->max_pause ?: SECOND;
	config->output.follows_blocks = scan->is_wanted;
	return NULL;
}

static struct error *check_output(const struct output_config *output,
				  const struct target_config *target)
{
	if (output_is_flight_recorder(output) && (output_rotates(output) || output->max_size))
		return error_create("--keep drops what is old, and %s keeps all: choose one",
				    output_rotates(output) ? "--rotate" : "--max-size");
	if ((output->dump_interval || output->dump_rss) && !output_is_flight_recorder(output))
		return error_create("%s saves what a flight recorder holds: add --keep 10min",
				    output->dump_rss ? "--dump-at-rss" : "--dump-every");
	if (output->dump_rss && target->kind == TARGET_ALL)
		return error_create(
			"-a records no RSS for --dump-at-rss: narrow it with -p or --cgroup");
	if (output->retained_files && !output_has_series(output))
		return error_create(
			"--retain limits the files of --rotate or --keep: add one of those");
	return NULL;
}

static struct error *check_combination(const struct record_config *config)
{
	const struct target_config *target = &config->target;
	if (target->kind == TARGET_ALL && config->sources & SOURCE_HEAP)
		return error_create(
			"-a cannot record the heap, since probes on every process's malloc "
			"would slow the whole machine: give --cpu or --kmem, or narrow it "
			"with -p or --cgroup");
	if (config->sources & SOURCE_CPU && target->command &&
	    !target->command[0][strspn(target->command[0], "0123456789")] && target->command[0][0])
		return error_create("%s is no command; a rate is written --cpu=%s",
				    target->command[0], target->command[0]);
	if (config->sources & SOURCE_OFF_CPU && command_is_duration(target))
		return error_create("%s is no command; a length is written --off-cpu=%s",
				    target->command[0], target->command[0]);
	if (config->cpu.period && config->cpu.frequency)
		return error_create("--cpu=HZ and --cpu-period each say how often to sample: "
				    "choose one");
	if (config->cpu.period && !config->cpu.event)
		return error_create("--cpu-period counts the events that --cpu-event names: add "
				    "that, or set a rate with --cpu=HZ");
	if (target->kind == TARGET_ALL &&
	    count_requests_have(&config->counters.functions, COUNT_USER))
		return error_create("-a cannot count user functions, whose probes are set in each "
				    "process: narrow it with -p or --cgroup");
	if (target->command && target->pids.count)
		return error_create("both -p and a command (%s) are given: choose one, and join "
				    "several pids with commas",
				    target->command[0]);
	if (target->command && strcmp(config->output.path, "-") == 0)
		return error_create(
			"-o - would mix the trace with the command's output: give a file "
			"or a named pipe");
	TRY(check_output(&config->output, target));
	if (config->python_objects && (config->via == VIA_UPROBE || config->scan.is_wanted))
		return error_create(
			"--python-objects does not work with %s: leave it out, and start "
			"Python with PYTHONMALLOC=malloc",
			config->scan.is_wanted ? "a scan" : "uprobes");
	if (config->via && !(config->sources & SOURCE_HEAP))
		return error_create("--via says how the heap is seen: add --heap, or leave it out");
	if (config->max_overhead && !(config->sources & SOURCE_HEAP))
		return error_create(
			"--max-overhead limits what the heap costs: add --heap, or leave it out");
	if (config->sample_interval && !(config->sources & (SOURCE_HEAP | SOURCE_KMEM)))
		return error_create("--sample thins out allocations: add --heap or --kmem, or set "
				    "the rate of CPU samples with --cpu=HZ");
	if (target->user && !target->command)
		return error_create("--user says who runs a command, and there is none");
	if (target->forwards_signals && !target->command)
		return error_create(
			"--forward-signals passes signals on to a command, and there is none");
	if (target->follow && !target->command && target->kind != TARGET_UNITS)
		return error_create(
			"--follow waits for a command's descendants, or for restarts with --unit "
			"alone: leave it out, since other targets' new children are recorded "
			"anyway");
	return NULL;
}

struct error *settle_config(struct record_config *config)
{
	bool names_sources = config->sources;
	settle_sources(config);
	TRY(settle_target(&config->target, config->scan.is_census));
	TRY(settle_scan(config, names_sources));
	return check_combination(config);
}
