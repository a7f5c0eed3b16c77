#include "recorder/cli/options.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/option_values.h"
#include "common/units.h"
#include "format/event.h"
#include "recorder/cli/combinations.h"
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
	return options->action == ACTION_RECORD ? settle_config(&options->config) : NULL;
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
