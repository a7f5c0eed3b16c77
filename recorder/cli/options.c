#include "recorder/cli/options.h"

#include <string.h>

#include "common/spelling.h"
#include "common/units.h"
#include "format/event.h"

static struct error *add_heap(struct options *options, const char *value)
{
	(void)value;
	options->config.sources |= SOURCE_HEAP;
	return NULL;
}

static struct error *add_kmem(struct options *options, const char *value)
{
	(void)value;
	options->config.sources |= SOURCE_KMEM;
	return NULL;
}

static struct error *add_cpu(struct options *options, const char *value)
{

	options->config.sources |= SOURCE_CPU;
	options->config.cpu.frequency = options->config.cpu.frequency ?: CPU_DEFAULT_FREQUENCY;
	return value ? parse_count(value, 1, 100000, &options->config.cpu.frequency) : NULL;
}

static struct error *set_cpu_event(struct options *options, const char *value)
{
	options->config.cpu.event = value;
	return add_cpu(options, NULL);
}

static struct error *add_counted(struct options *options, const char *value)
{
	options->config.sources |= SOURCE_COUNTERS;
	return count_requests_add(&options->config.counters.functions, value);
}

static struct error *add_counters(struct options *options, const char *value)
{
	options->config.sources |= SOURCE_COUNTERS;
	return VECTOR_PUSH(&options->config.counters.lists, value);
}

static struct error *set_via(struct options *options, const char *value)
{
	options->config.via = strcmp(value, "preload") == 0 ? VIA_PRELOAD : VIA_UPROBE;
	return options->config.via == VIA_PRELOAD || strcmp(value, "uprobe") == 0
		       ? NULL
		       : error_create("'%s' is neither preload nor uprobe", value);
}

static struct error *set_sample(struct options *options, const char *value)
{
	TRY(parse_size(value, &options->config.sample_interval));
	return options->config.sample_interval
		       ? NULL
		       : error_create(
				 "it must be more than 0; leave it out to keep every allocation");
}

/* Commas as in "1,2", or the spaces and newlines that pidof and pgrep print. */
static struct error *add_pids(struct options *options, const char *value)
{
	char *copy AUTO_FREE = strdup(value);
	if (!copy)
		return error_no_memory();
	size_t before = options->config.target.pids.count;
	char *rest;
	for (char *word = strtok_r(copy, ", \n", &rest); word;
	     word = strtok_r(NULL, ", \n", &rest)) {
		uint64_t pid;
		TRY(parse_count(word, 1, INT32_MAX, &pid));
		TRY(VECTOR_PUSH(&options->config.target.pids, (uint32_t)pid));
	}
	return options->config.target.pids.count > before
		       ? NULL
		       : error_create("'%s' names no process", value);
}

static struct error *set_cgroup(struct options *options, const char *value)
{
	if (options->config.target.cgroup)
		return error_create("it is given twice: give one cgroup that holds both");
	options->config.target.cgroup = value;
	return NULL;
}

static struct error *set_all(struct options *options, const char *value)
{
	(void)value;
	options->all = true;
	return NULL;
}

static struct error *set_user(struct options *options, const char *value)
{
	options->config.target.user = value;
	return NULL;
}

static struct error *set_output(struct options *options, const char *value)
{
	options->config.output.path = value;
	return value[0] ? NULL : error_create("the file name is empty");
}

static struct error *set_duration(struct options *options, const char *value)
{
	TRY(parse_duration(value, &options->config.duration));
	return options->config.duration ? NULL : error_create("it must be more than 0");
}

static struct error *parse_trace_size(const char *value, uint64_t *size)
{
	TRY(parse_size(value, size));
	return *size >= 4 * KIB ? NULL : error_create("'%s' is less than 4K", value);
}

static struct error *set_max_size(struct options *options, const char *value)
{
	return parse_trace_size(value, &options->config.output.max_size);
}

static struct error *set_rotate(struct options *options, const char *value)
{
	return parse_trace_size(value, &options->config.output.rotate_size);
}

/* "10m" and "10" read as both a duration and a size. */
static struct error *set_keep(struct options *options, const char *value)
{
	uint64_t duration = 0;
	uint64_t size = 0;
	struct error *no_duration AUTO_ERROR = parse_duration(value, &duration);
	struct error *no_size AUTO_ERROR = parse_size(value, &size);
	if (!no_duration == !no_size)
		return error_create("'%s' is %s: write it like 10min or 64MiB", value,
				    no_size ? "neither a duration nor a size"
					    : "ambiguous without a whole unit");
	options->config.output.keep_size = 0;
	options->config.output.keep_duration = no_duration ? 0 : duration;
	if (no_duration)
		return parse_trace_size(value, &options->config.output.keep_size);
	return duration ? NULL : error_create("it must be more than 0");
}

static struct error *set_buffer(struct options *options, const char *value)
{
	options->config.perf_buffers = strcmp(value, "perf") == 0;
	return options->config.perf_buffers || strcmp(value, "ring") == 0
		       ? NULL
		       : error_create("'%s' is neither ring nor perf", value);
}

static struct error *set_buffer_size(struct options *options, const char *value)
{
	TRY(parse_size(value, &options->config.buffer_size));
	return options->config.buffer_size >= 4 * KIB && options->config.buffer_size <= GIB
		       ? NULL
		       : error_create("'%s' is not between 4K and 1G", value);
}

static struct error *set_time_resolution(struct options *options, const char *value)
{
	TRY(parse_duration(value, &options->config.time_resolution));
	return options->config.time_resolution && options->config.time_resolution <= SECOND
		       ? NULL
		       : error_create("'%s' is not between 1ns and 1s", value);
}

static struct error *ask_for_check(struct options *options, const char *value)
{
	(void)value;
	options->action = ACTION_CHECK;
	return NULL;
}

static struct error *ask_for_help(struct options *options, const char *value)
{
	(void)value;
	options->action = ACTION_HELP;
	return NULL;
}

static struct error *ask_for_version(struct options *options, const char *value)
{
	(void)value;
	options->action = ACTION_VERSION;
	return NULL;
}

struct option {
	const char *name; /* NULL makes the row a heading in the help */
	const char *short_name;
	/* What the value is called, or NULL. In brackets it is optional, and only follows a "=". */
	const char *value;
	const char *help;
	struct error *(*apply)(struct options *options, const char *value);
};

static const struct option table[] = {
	{ .help = "What to record" },
	{ "--heap", NULL, NULL, "the user-space heap and mappings (the default)", add_heap },
	{ "--kmem", NULL, NULL, "the kernel's slab and page allocations", add_kmem },
	{ "--cpu", NULL, "[=HZ]", "samples of the kernel and user stacks; default 99 a second",
	  add_cpu },
	{ "--cpu-event", NULL, "NAME", "what to sample on; default cycles, else cpu-clock",
	  set_cpu_event },
	{ "--count", NULL, "WHAT", "calls of kernel:FUNC, bpf:ID_OR_NAME or user:[FILE:]FUNC",
	  add_counted },
	{ "--counters", NULL, "LIST", "perf's counters, for each call and on a timer",
	  add_counters },

	{ .help = "Whom to record, if not a command" },
	{ "--pid", "-p", "PID[,PID...]", "running processes, and their children to come",
	  add_pids },
	{ "--cgroup", NULL, "PATH", "the processes in a cgroup, and those that enter it",
	  set_cgroup },
	{ "--all", "-a", NULL, "every process, and the kernel; not with --heap", set_all },

	{ .help = "Output" },
	{ "--output", "-o", "FILE", "default trace.reel; - is stdout", set_output },
	{ "--duration", "-d", "DURATION", "end after this long; Ctrl-C also ends a trace cleanly",
	  set_duration },
	{ "--time-resolution", NULL, "DURATION", "of the stored times; default 1us",
	  set_time_resolution },

	{ .help = "Long runs" },
	{ "--keep", NULL, "DURATION_OR_SIZE",
	  "only the latest 10min or 64MiB; SIGUSR1 saves a copy", set_keep },
	{ "--rotate", NULL, "SIZE", "write numbered files, which open alone or together",
	  set_rotate },
	{ "--max-size", NULL, "SIZE", "end the recording before it outgrows this", set_max_size },

	{ .help = "How" },
	{ "--via", NULL, "preload|uprobe", "how the heap is seen; default: preload if it can",
	  set_via },
	{ "--sample", NULL, "SIZE", "keep about one allocation per SIZE bytes; default: keep all",
	  set_sample },
	{ "--buffer", NULL, "ring|perf", "how BPF events travel; default ring", set_buffer },
	{ "--buffer-size", NULL, "SIZE", "of the ring, or of each CPU's perf buffer",
	  set_buffer_size },
	{ "--user", NULL, "NAME", "run the command as this user", set_user },
	{ "--check", NULL, NULL, "list what this machine allows, and what the rest takes",
	  ask_for_check },
	{ "--help", "-h", NULL, "print this help", ask_for_help },
	{ "--version", NULL, NULL, "print the version", ask_for_version },
};

void options_print_help(void)
{
	printf("Usage: reel-record [OPTIONS] -- COMMAND...\n"
	       "  or:  reel-record [OPTIONS] (-p PID[,PID...] | --cgroup PATH | -a)\n\n"
	       "Records a program into a trace, which reel reads later on any machine.\n");
	for (const struct option *option = table; option < table + ARRAY_LENGTH(table); option++) {
		if (!option->name) {
			printf("\n%s:\n", option->help);
			continue;
		}
		int width = printf("  %s%s%s%s%s", option->short_name ?: "",
				   option->short_name ? ", " : "", option->name,
				   option->value && option->value[0] != '[' ? " " : "",
				   option->value ?: "");
		printf("%*s%s\n", MAX(31 - width, 1), "", option->help);
	}
	printf("\nExamples:\n"
	       "  reel-record -- ./server --port 8080    record a command from its start\n"
	       "  reel-record -p 4121 -d 30s -o app.reel  record a running process for 30 s\n"
	       "  reel leaks app.reel                    see what was never freed\n");
}

/* Finds the option that an argument starts with, and the value that is joined to it, if any. */
static struct error *find_option(const char *argument, const struct option **found,
				 const char **value)
{
	char name[64];
	size_t length = argument[1] == '-' ? strcspn(argument, "=") : 2;
	snprintf(name, sizeof(name), "%.*s", (int)length, argument);
	*value = argument[length] ? argument + length + (argument[length] == '=') : NULL;

	/* Someone may also write a long option with one dash. */
	char as_long[sizeof(name) + 1];
	snprintf(as_long, sizeof(as_long), "-%.*s", (int)MIN(strcspn(argument, "="), 60), argument);
	struct spelling spelling = { .typed = argument[1] == '-' ? name : as_long };
	const struct option *match = NULL;
	for (const struct option *option = table; option < table + ARRAY_LENGTH(table); option++) {
		if (!option->name)
			continue;
		if (strcmp(as_long, option->name) == 0)
			return error_create("unknown option %s; did you mean %s?", argument,
					    as_long);
		if (strcmp(name, option->name) == 0 || strcmp(name, option->short_name ?: "") == 0)
			match = option;
		spelling_offer(&spelling, option->name);
	}
	*found = match;
	if (match)
		return NULL;
	return spelling.best
		       ? error_create("unknown option %s; did you mean %s?", name, spelling.best)
		       : error_create("unknown option %s; see reel-record --help", name);
}

static struct error *apply_option(struct options *options, char *const **next)
{
	const char *argument = *(*next)++;
	const struct option *option = table;
	const char *value;
	TRY(find_option(argument, &option, &value));
	const char *name = argument[1] == '-' ? option->name : option->short_name;
	if (value && !option->value)
		return error_create("%s takes no value", name);
	if (!value && option->value && option->value[0] != '[') {
		if (!**next || strcmp(**next, "--") == 0)
			return error_create("%s needs a value: %s", name, option->value);
		value = *(*next)++;
	}
	struct error *error = option->apply(options, value);
	return error ? error_wrap(error, "%s", name) : NULL;
}

static struct error *settle_target(struct target_config *target, bool all)
{
	if ((target->command || target->pids.count) + !!target->cgroup + all > 1)
		return error_create(
			"a command, -p, --cgroup and -a each say whom to record: choose one");
	if (target->command)
		target->kind = TARGET_COMMAND;
	else if (target->pids.count)
		target->kind = TARGET_PIDS;
	else if (target->cgroup || all)
		target->kind = all ? TARGET_ALL : TARGET_CGROUP;
	else
		return error_create("nothing to record: give -- COMMAND or -p PID; see reel-record "
				    "--help");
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
	if (output_is_flight_recorder(&config->output) &&
	    (config->output.rotate_size || config->output.max_size))
		return error_create("--keep drops what is old, and %s keeps all: choose one",
				    config->output.rotate_size ? "--rotate" : "--max-size");
	if (config->via && !(config->sources & SOURCE_HEAP))
		return error_create("--via says how the heap is seen: add --heap, or leave it out");
	if (config->sample_interval && !(config->sources & (SOURCE_HEAP | SOURCE_KMEM)))
		return error_create("--sample thins out allocations: add --heap or --kmem, or set "
				    "the rate of CPU samples with --cpu=HZ");
	if (target->user && !target->command)
		return error_create("--user says who runs a command, and there is none");
	return NULL;
}

struct error *options_parse(struct options *options, char *const *arguments)
{
	*options = (struct options){ .config = { .output.path = "trace.reel",
						 .time_resolution = MICROSECOND,
						 .arguments = arguments } };
	char *const *next = arguments + (arguments[0] != NULL);
	while (*next && (*next)[0] == '-' && (*next)[1] && strcmp(*next, "--") != 0)
		TRY(apply_option(options, &next));
	next += *next && strcmp(*next, "--") == 0;
	options->config.target.command = *next ? next : NULL;
	options->config.sources = options->config.sources ?: SOURCE_HEAP;
	if (options->action != ACTION_RECORD)
		return NULL;
	TRY(settle_target(&options->config.target, options->all));
	return check_combination(&options->config);
}

void options_deinit(struct options *options)
{
	vector_deinit(&options->config.target.pids);
	count_requests_deinit(&options->config.counters.functions);
	vector_deinit(&options->config.counters.lists);
}
