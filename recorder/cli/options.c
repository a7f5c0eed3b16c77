#include "recorder/cli/options.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/option_values.h"
#include "common/units.h"
#include "format/event.h"
#include "recorder/cli/labels.h"
#include "recorder/cli/output_options.h"

static struct error *add_source(const struct option_row *row, const char *text UNUSED, void *member)
{
	*(unsigned *)member |= row->constant;
	return NULL;
}

static struct error *set_constant(const struct option_row *row, const char *text UNUSED,
				  void *member)
{
	*(unsigned *)member = row->constant;
	return NULL;
}

static struct error *set_flag(const struct option_row *row UNUSED, const char *text UNUSED,
			      void *member)
{
	*(bool *)member = true;
	return NULL;
}

static struct error *read_frequency(const struct option_row *row UNUSED, const char *text,
				    void *member)
{
	struct record_config *config = member;
	config->sources |= SOURCE_CPU;
	return text ? parse_count(text, 1, 100000, &config->cpu.frequency) : NULL;
}

static struct error *read_off_cpu(const struct option_row *row, const char *text, void *member)
{
	struct record_config *config = member;
	config->sources |= SOURCE_OFF_CPU;
	config->off_cpu.shortest_exact = OFF_CPU_DEFAULT_SHORTEST_EXACT;
	/* A bare number would mean seconds, which is seldom what is meant here. */
	if (text && !text[strspn(text, "0123456789.")] && text[strspn(text, "0.")])
		return error_create("%s needs a unit: write it like %sms or %sus", text, text,
				    text);
	return text ? read_duration(row, text, &config->off_cpu.shortest_exact) : NULL;
}

static struct error *read_period(const struct option_row *row UNUSED, const char *text,
				 void *member)
{
	return parse_count(text, 1, INT64_MAX, member);
}

static struct error *read_scan(const struct option_row *row, const char *text, void *member)
{
	struct scan_config *scan = member;
	scan->is_wanted = true;
	return text ? read_duration(row, text, &scan->interval) : NULL;
}

static struct error *read_counted(const struct option_row *row UNUSED, const char *text,
				  void *member)
{
	return count_requests_add(member, text);
}

static struct error *read_via(const struct option_row *row UNUSED, const char *text, void *member)
{
	static const char *const names[] = {
		[VIA_UPROBE] = "uprobe", [VIA_PRELOAD] = "preload", [VIA_INJECT] = "inject"
	};

	for (size_t via = VIA_DEFAULT + 1; via < ARRAY_LENGTH(names); via++) {
		*(enum heap_method *)member = via;
		if (strcmp(text, names[via]) == 0)
			return NULL;
	}
	return error_create("'%s' is none of preload, inject and uprobe", text);
}

static struct error *read_sample(const struct option_row *row UNUSED, const char *text,
				 void *member)
{
	uint64_t *interval = member;
	TRY(parse_size(text, interval));
	return *interval ? NULL
			 : error_create(
				   "it must be more than 0; leave it out to keep every allocation");
}

static struct error *read_percent(const struct option_row *row UNUSED, const char *text,
				  void *member)
{
	char *end;
	double percent = *(double *)member = strtod(text, &end);
	return isfinite(percent) && percent > 0 && (!*end || strcmp(end, "%") == 0)
		       ? NULL
		       : error_create(
				 "'%s' is not a percentage above 0: write it like 5, 5%% or 0.5",
				 text);
}

static struct error *add_pid(const struct option_row *row UNUSED, const char *text, void *member)
{
	struct target_config *target = member;
	uint64_t pid;
	if (!strchr("0123456789+-", text[0]))
		return error_create("'%s' is not a whole number: for the processes of that name, "
				    "give --name %s",
				    text, text);
	TRY(parse_count(text, 1, INT32_MAX, &pid));
	return VECTOR_PUSH(&target->pids, (uint32_t)pid);
}

static struct error *read_pids(const struct option_row *row, const char *text, void *member)
{
	return text[strspn(text, LIST_SEPARATORS)] ? read_each(row, text, member, add_pid)
						   : error_create("'%s' names no process", text);
}

static struct error *read_name(const struct option_row *row, const char *text, void *member)
{
	return text[0] ? read_another_text(row, text, member) : error_create("the name is empty");
}

static struct error *read_cgroup(const struct option_row *row, const char *text, void *member)
{
	return *(const char **)member
		       ? error_create("it is given twice: give one cgroup that holds both")
		       : read_text(row, text, member);
}

static struct error *read_buffer(const struct option_row *row UNUSED, const char *text,
				 void *member)
{
	bool *is_perf = member;
	*is_perf = strcmp(text, "perf") == 0;
	return *is_perf || strcmp(text, "ring") == 0
		       ? NULL
		       : error_create("'%s' is neither ring nor perf", text);
}

#define INTO(reader, field) .read = (reader), .member = offsetof(struct options, field)

static const struct option_row rows[] = {
	{ .help = "What to record" },
	{ "heap", "the user-space heap and mappings (the default)",
	  INTO(add_source, config.sources), .constant = SOURCE_HEAP },
	{ "python-objects", "also each object of Python's own allocator",
	  INTO(set_flag, config.python_objects) },
	{ "scan", "tell lost blocks from held ones at each exit and the end", "[=INTERVAL]",
	  INTO(read_scan, config.scan), .least = "1ms" },
	{ "census", "one scan of running processes, and no recording",
	  INTO(set_flag, config.scan.is_census) },
	{ "kmem", "the kernel's slab and page allocations", INTO(add_source, config.sources),
	  .constant = SOURCE_KMEM },
	{ "cpu", "samples of the kernel and user stacks; default 99 a second", "[=HZ]",
	  INTO(read_frequency, config) },
	{ "cpu-event", "what to sample on; default cycles, else cpu-clock", "NAME",
	  INTO(read_text, config.cpu.event) },
	{ "cpu-period", "a sample every N of those events, in place of a rate", "N",
	  INTO(read_period, config.cpu.period) },
	{ "off-cpu", "where threads wait; shorter waits are sampled; default 1ms", "[=DURATION]",
	  INTO(read_off_cpu, config), .most = "1s" },
	{ "count", "calls of kernel:FUNC, bpf:ID_OR_NAME or user:[FILE:]FUNC", "WHAT",
	  INTO(read_counted, config.counters.functions) },
	{ "counters", "perf's counters, for each call and on a timer", "LIST",
	  INTO(read_another_text, config.counters.lists) },

	{ .help = "Whom to record, if not a command" },
	{ "pid", "running processes, and their children to come", "PID[,PID...]",
	  INTO(read_pids, config.target), .letter = 'p' },
	{ "children", "with -p: the descendants that exist already, too",
	  INTO(set_flag, config.target.children) },
	{ "name", "the processes of that name, and their descendants", "NAME",
	  INTO(read_name, config.target.names) },
	{ "unit", "those of that systemd unit, and their descendants", "UNIT",
	  INTO(read_name, config.target.units) },
	{ "cgroup", "the processes in a cgroup, and those that enter it", "PATH",
	  INTO(read_cgroup, config.target.cgroup) },
	{ "all", "every process, and the kernel; not with --heap",
	  INTO(set_constant, config.target.kind), .constant = TARGET_ALL, .letter = 'a',
	  .is_drastic = true },

	{ .help = "Output" },
	{ "output", "default trace.reel; - is stdout", "FILE",
	  INTO(read_file_name, config.output.path), .letter = 'o' },
	{ "duration", "end after this long; Ctrl-C also ends a trace cleanly", "DURATION",
	  INTO(read_duration, config.duration), .least = "1ns", .letter = 'd' },
	{ "label", "keep this in the trace, to tell recordings apart", "KEY=VALUE",
	  INTO(read_label, config.labels) },
	{ "time-resolution", "of the stored times; default 1us", "DURATION",
	  INTO(read_duration, config.time_resolution), .least = "1ns", .most = "1s" },

	{ .help = "Long runs" },
	{ "follow", "a daemon until its last process ends; a unit across restarts",
	  INTO(set_flag, config.target.follow) },
	{ "forward-signals", "pass signals on to the command, and end as it does",
	  INTO(set_flag, config.target.forwards_signals) },
	{ "keep", "only the latest 10min or 64MiB; SIGUSR1 saves a copy", "DURATION_OR_SIZE",
	  INTO(read_keep, config.output), .least = SMALLEST_TRACE },
	{ "dump-every", "with --keep: save a copy at this interval", "DURATION",
	  INTO(read_duration, config.output.dump_interval), .least = SHORTEST_PERIOD },
	{ "dump-at-rss", "with --keep: and when the processes' RSS adds up to this", "SIZE",
	  INTO(read_size, config.output.dump_rss), .least = "4K" },
	{ "rotate", "start a numbered file every 10min or 64MiB", "DURATION_OR_SIZE",
	  INTO(read_rotate, config.output), .least = SMALLEST_TRACE },
	{ "retain", "delete all but the last N numbered files", "N",
	  INTO(read_positive, config.output.retained_files) },
	{ "on-file", "run this on each finished file, which is its $1", "COMMAND",
	  INTO(read_file_command, config.output.file_command) },
	{ "max-size", "end the recording before it outgrows this", "SIZE",
	  INTO(read_size, config.output.max_size), .least = SMALLEST_TRACE },

	{ .help = "How" },
	{ "via", "how the heap is seen; default: the cheapest", "preload|inject|uprobe",
	  INTO(read_via, config.via) },
	{ "sample", "keep about one allocation per SIZE bytes; default: keep all", "SIZE",
	  INTO(read_sample, config.sample_interval) },
	{ "max-overhead", "stop watching the heap once it costs the target more", "PERCENT",
	  INTO(read_percent, config.max_overhead) },
	{ "max-pause", "refuse a scan that would stop the target longer; default 1s", "DURATION",
	  INTO(read_duration, config.scan.max_pause), .least = "1ns", .most = "24h" },
	{ "buffer", "how BPF events travel; default ring", "ring|perf",
	  INTO(read_buffer, config.perf_buffers) },
	{ "buffer-size", "of the ring, or of each CPU's perf buffer", "SIZE",
	  INTO(read_size, config.buffer_size), .least = "4K", .most = "1G" },
	{ "user", "run the command as this user", "NAME", INTO(read_text, config.target.user) },
	{ "check", "list what this machine allows, and what the rest takes",
	  INTO(set_constant, action), .constant = ACTION_CHECK },
	{ "help", "print this help", INTO(set_constant, action), .constant = ACTION_HELP,
	  .letter = 'h' },
	{ "version", "print the version", INTO(set_constant, action), .constant = ACTION_VERSION },
};
static_assert(ARRAY_LENGTH(rows) <= OPTION_MAX_ROWS, "the parser holds no more rows");

static const struct option_table table = { "reel-record", rows, ARRAY_LENGTH(rows),
					   .runs_command = true };

void options_print_help(void)
{
	printf("Usage: reel-record [OPTIONS] -- COMMAND...\n"
	       "  or:  reel-record [OPTIONS] (-p PID[,PID...] | --name NAME | --unit UNIT)\n"
	       "  or:  reel-record [OPTIONS] (--cgroup PATH | -a)\n\n"
	       "Records a program into a trace, which reel reads later on any machine.\n");
	option_print_help(&table);
	printf("\nExamples:\n"
	       "  reel-record -- ./server --port 8080    record a command from its start\n"
	       "  reel-record -p 4121 -d 30s -o app.reel  record a running process for 30 s\n"
	       "  reel-record --name nginx -d 30s        record a server with all its workers\n"
	       "  reel-record --off-cpu --cpu -p 4121    find where a slow service spends its "
	       "time\n"
	       "  reel-record --census -p 4121           find what holds its memory, and what is "
	       "lost\n"
	       "  reel leaks app.reel                    see what was never freed\n");
}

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
			"alone: "
			"leave it out, since other targets' new children are recorded anyway");
	return NULL;
}

struct error *options_parse(struct options *options, char *const *arguments)
{
	*options = (struct options){ .action = ACTION_RECORD,
				     .config = { .output.path = "trace.reel",
						 .time_resolution = MICROSECOND,
						 .arguments = arguments } };
	char *const *next = arguments + (arguments[0] != NULL);
	for (uint64_t given = 0; is_option(*next);)
		TRY(option_parse(&table, &next, options, &given));
	next += *next && strcmp(*next, "--") == 0;
	options->config.target.command = *next ? next : NULL;
	bool names_sources = options->config.sources;
	settle_sources(&options->config);
	if (options->action != ACTION_RECORD)
		return NULL;
	TRY(settle_target(&options->config.target, options->config.scan.is_census));
	TRY(settle_scan(&options->config, names_sources));
	return check_combination(&options->config);
}

void options_deinit(struct options *options)
{
	vector_deinit(&options->config.target.pids);
	vector_deinit(&options->config.target.names);
	vector_deinit(&options->config.target.units);
	count_requests_deinit(&options->config.counters.functions);
	vector_deinit(&options->config.counters.lists);
	vector_deinit(&options->config.labels);
}
