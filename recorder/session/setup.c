/* Sets up a recorder's parts, and takes them down again. */
#include "recorder/session/describe.h"
#include "recorder/session/recorder.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/clock.h"
#include "recorder/system/signals.h"
#include "recorder/targets/scope.h"

static void learn_exit_status(struct recording *recording, struct process *process)
{
	struct wire_process state;
	const struct launch *launch = &recording->launch;
	if (launch->state == LAUNCH_ENDED && process->pid == (uint32_t)launch->pid) {
		process->exit_known = true;
		process->exit_status = launch->status;
	} else if (recording->core && core_find_process(recording->core, process->pid, &state)) {
		process->exit_known = state.exited;
		process->exit_status = state.exited ? state.exit_status : 0;
	}
}

static struct error *on_process_change(void *context, const struct process_change *change)
{
	struct recorder *recorder = context;
	struct recording *recording = &recorder->recording;
	TRY(sources_notice(&recorder->sources, change));
	if (change->kind == PROCESS_MAPPED)
		return walk_notice_region(change->process, change->region);
	if (change->kind == PROCESS_EXIT_DUE)
		learn_exit_status(recording, change->process);
	if (change->kind == PROCESS_RETIRED) {
		stack_cache_destroy(TAKE(change->process->stacks));
		if (recording->core && change->process->exited)
			core_forget_process(recording->core, change->process->pid);
	}
	return NULL;
}

static struct error *on_process_warning(void *context, const struct process *process,
					const char *text)
{
	struct recording *recording = &((struct recorder *)context)->recording;
	return recording_warn(recording, SOURCE_ALL, process, "%s", text);
}

static struct error *on_missed_changes(void *context, uint64_t from, uint64_t to)
{
	TRY(scope_recover(context, to));
	return recording_add_gap(context, SOURCE_ALL, NULL, from, to,
				 "processes changed faster than the recorder could follow");
}

static struct error *set_up_bpf(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	const struct record_config *config = recording->config;
	struct core_request request = { config->sample_interval,
					config->perf_buffers,
					config->buffer_size,
					config->target.kind == TARGET_ALL,
					.probes_kernel_functions = count_requests_have(
						&config->counters.functions, COUNT_KERNEL),
					.load_only = config->target.kind == TARGET_NONE };
	if (config->target.cgroup)
		TRY(scope_find_cgroup(config->target.cgroup, &request.cgroup));
	TRY(core_create(&request, &recording->core));
	TRY(transport_create(recording->core, &recording->poller,
			     (struct record_handler){ sources_take_record, &recorder->sources },
			     &recorder->transport));
	return watcher_create(&recording->processes, &recording->poller,
			      (struct watcher_hooks){ on_missed_changes, scope_adopt, recording },
			      &recording->watcher);
}

/* Each probe, and each thread's watch on each CPU, takes a descriptor. */
static void raise_descriptor_limit(struct inheritance *inheritance)
{
	getrlimit(RLIMIT_NOFILE, &inheritance->open_files);
	rlim_t most = inheritance->open_files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

struct error *recorder_init(struct recorder *recorder, const struct record_config *config,
			    void (*on_warning)(const char *text))
{
	*recorder = (struct recorder){ .signals = -1, .recording.poller.descriptor = -1 };
	struct recording *recording = &recorder->recording;
	recording->config = config;
	recording->on_warning = on_warning;
	if (config->sources & SOURCE_HEAP)
		TRY(choose_heap_method(&config->target, config->via, &recording->heap));
	TRY(signals_open(&recorder->inheritance, &recorder->signals));
	raise_descriptor_limit(&recorder->inheritance);
	TRY(poller_init(&recording->poller));
	TRY(poller_add(&recording->poller, recorder->signals));
	TRY(catalog_init(&recording->catalog));
	processes_init(
		&recording->processes, &recording->catalog, &recording->order,
		(struct process_listener){ on_process_change, on_process_warning, recorder });

	TRY(recorder_check_targets(config));
	TRY(output_create(recording, &recorder->output));
	recording->order.consumer = (struct event_consumer){ output_take, recorder->output };
	TRY(describe_recording(recording));
	TRY(sources_init(&recorder->sources, recording));
	if (recorder->sources.use_bpf)
		TRY(set_up_bpf(recorder));
	TRY(sources_create(&recorder->sources));
	/* Once the probes are set, the buffers could overflow in the time that this takes. */
	return config->target.kind != TARGET_NONE && config->sources & (SOURCE_CPU | SOURCE_KMEM)
		       ? kernel_names_update(&recording->kernel_names, clock_now())
		       : NULL;
}

void recorder_deinit(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	launch_release(&recording->launch);
	sources_deinit(&recorder->sources);
	watcher_destroy(recording->watcher);
	processes_deinit(&recording->processes);
	transport_destroy(recorder->transport);
	core_destroy(recording->core);
	output_destroy(recorder->output);
	order_deinit(&recording->order);
	kernel_names_deinit(&recording->kernel_names);
	map_deinit(&recording->warnings);
	catalog_deinit(&recording->catalog);
	poller_deinit(&recording->poller);
}
