/* Makes a session's parts and connects them, and takes them down again. */
#include "recorder/session/session.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "recorder/stacks/stack_cache.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/clock.h"
#include "recorder/targets/arguments.h"
#include "recorder/targets/scope.h"

static struct error *on_process_change(void *context, const struct process_change *change)
{
	struct session *session = context;
	TRY(targets_notice(&session->targets, change));
	TRY(source_set_notice(&session->sources, change));
	/* Sources hear nothing once they have stopped, but their last stacks are finished later. */
	TRY(python_notice(session->targets.pipeline, session->targets.core, change));
	if (change->kind == PROCESS_RETIRED)
		stack_cache_destroy(TAKE(change->process->stacks));
	return change->kind == PROCESS_MAPPED ? walk_notice_region(change->process, change->region)
					      : NULL;
}

/* Each probe, and each thread's watch on each CPU, takes a descriptor. */
static void raise_descriptor_limit(struct rlimit *before)
{
	getrlimit(RLIMIT_NOFILE, before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ before->rlim_max, before->rlim_max });
}

static struct error *describe_command(char *const *words, struct catalog *catalog, uint32_t *id)
{
	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	for (char *const *argument = words; argument && *argument; argument++)
		buffer_put(&arguments, *argument, strlen(*argument) + 1);
	TRY(buffer_check(&arguments));
	quote_arguments((const char *)arguments.bytes, arguments.size, &text);
	TRY(buffer_check(&text));
	return catalog_add_string(catalog, (const char *)text.bytes, id);
}

static struct error *list_labels(const struct record_config *config, struct catalog *catalog,
				 uint32_t *id)
{
	struct buffer list CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(label, &config->labels) {
		buffer_put(&list, *label, strlen(*label));
		buffer_put(&list, "\n", 1);
	}
	TRY(buffer_check(&list));
	return list.size ? string_table_add(&catalog->strings, (const char *)list.bytes,
					    list.size - 1, id)
			 : NULL;
}

/* Fills in what the trace's header says about this machine and this run. */
static struct error *describe_recording(const struct record_config *config, struct catalog *catalog,
					struct trace_header *header)
{
	struct utsname machine;
	if (uname(&machine) != 0)
		return error_from_errno(errno, "cannot name this machine");
	if (getrandom(&header->recording_id, sizeof(header->recording_id), GRND_NONBLOCK) < 0)
		header->recording_id = clock_read(CLOCK_REALTIME);
	header->time_resolution = config->time_resolution;
	header->sources = config->sources;
	header->sample_interval = config->sample_interval;
	header->page_size = getpagesize();
	header->cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
	TRY(catalog_add_string(catalog, "reel-record " REEL_VERSION, &header->recorder));
	TRY(catalog_add_string(catalog, machine.nodename, &header->host));
	TRY(catalog_add_string(catalog, machine.release, &header->kernel));
	TRY(catalog_add_string(catalog, machine.machine, &header->architecture));
	TRY(list_labels(config, catalog, &header->labels));
	return describe_command(config->arguments, catalog, &header->command);
}

struct error *session_init(struct session *session, const struct record_config *config)
{
	*session = (struct session){ config, .signals = -1, .poller.descriptor = -1 };
	session->targets = (struct targets){ &config->target, .pipeline = &session->pipeline };
	processes_init(&session->targets.processes, &session->pipeline,
		       (struct process_listener){ on_process_change, session });
	session->targets.processes.binaries.reads_suppressions = config->sources & SOURCE_HEAP;
	TRY(source_set_init(&session->sources, config));
	TRY(signals_open(config->target.forwards_signals, &session->inheritance.signals,
			 &session->signals));
	raise_descriptor_limit(&session->inheritance.open_files);
	getrlimit(RLIMIT_MEMLOCK, &session->inheritance.locked_memory);
	TRY(poller_init(&session->poller));
	TRY(poller_add(&session->poller, session->signals));
	TRY(catalog_init(&session->pipeline.catalog));
	TRY(targets_check(&config->target));
	return describe_recording(config, &session->pipeline.catalog, &session->pipeline.header);
}

static struct error *set_up_bpf(struct session *session, bool load_only)
{
	const struct record_config *config = session->config;
	const count_requests *counted = &config->counters.functions;
	struct core_request request = {
		.sample_interval = config->sample_interval,
		.perf_buffers = config->perf_buffers,
		.buffer_size = config->buffer_size,
		.all_processes = config->target.kind == TARGET_ALL,
		.probes_kernel_functions = count_requests_have(counted, COUNT_KERNEL),
		.follows_waits = config->sources & SOURCE_OFF_CPU,
		.load_only = load_only,
	};
	if (config->target.kind == TARGET_CGROUP)
		TRY(scope_find_cgroup(config->target.cgroup, &request.cgroup));
	TRY(core_create(&request, &session->core));
	TRY(transport_create(session->core, &session->poller, source_set_take_record,
			     &session->sources, &session->transport));
	return targets_watch(&session->targets, session->core, &session->poller);
}

static struct error *fall_back(void *context, struct process *process);

static struct source_context context_of(struct session *session)
{
	return (struct source_context){ .pipeline = &session->pipeline,
					.targets = &session->targets,
					.poller = &session->poller,
					.core = session->core,
					.kernel_names = &session->kernel_names,
					.fallback = { fall_back, session } };
}

/* BPF is set up for the first process that needs it. The watcher then reports on those alone. */
static struct error *fall_back(void *context, struct process *process)
{
	struct session *session = context;
	if (!session->core) {
		TRY(set_up_bpf(session, false));
		session->targets.watches_only_fallbacks = true;
	}
	if (session->targets.watches_only_fallbacks)
		TRY(targets_watch_process(&session->targets, process->pid, false));
	return source_set_fall_back(&session->sources, context_of(session), process);
}

static struct error *create_sources(struct session *session, bool load_only)
{
	if (session->sources.uses_bpf)
		TRY(set_up_bpf(session, load_only));
	return source_set_create(&session->sources, context_of(session));
}

struct error *session_try(struct session *session)
{
	return create_sources(session, true) ?: CALL_EACH(&session->sources, check);
}

struct error *session_prepare(struct session *session)
{
	const struct record_config *config = session->config;
	struct pipeline *pipeline = &session->pipeline;
	if (output_is_unattended(&config->output))
		TRY(archive_create(&config->output, session->inheritance.open_files.rlim_cur,
				   &session->archive));
	TRY(output_create(&config->output, &pipeline->header, &pipeline->catalog, session->archive,
			  &session->output));
	pipeline->order.consumer = (struct event_consumer){ output_take, session->output };
	pipeline->live = output_live_blocks(session->output);
	TRY(create_sources(session, false));
	/* Once the probes are set, the buffers could overflow while the symbols are read. */
	return config->sources & (SOURCE_CPU | SOURCE_OFF_CPU | SOURCE_KMEM)
		       ? kernel_names_update(&session->kernel_names, clock_now())
		       : NULL;
}

void session_deinit(struct session *session)
{
	launch_release(&session->targets.launch);
	source_set_deinit(&session->sources);
	targets_deinit(&session->targets);
	transport_destroy(session->transport);
	core_destroy(session->core);
	output_destroy(session->output);
	kernel_names_deinit(&session->kernel_names);
	pipeline_deinit(&session->pipeline);
	poller_deinit(&session->poller);
}
