/* Counters around each call of chosen functions, and for the whole target on a timer. */
#include "recorder/sources/source.h"

#include "recorder/sources/counters/kernel_functions.h"
#include "recorder/sources/counters/timer.h"
#include "recorder/sources/counters/user_functions.h"

struct counters {
	const struct counters_config *config;
	struct pipeline *pipeline;
	struct targets *targets;
	struct counter_set set;
	VECTOR(uint32_t) labels; /* of the requests */
	struct counting_programs programs;
	struct kernel_functions kernel;
	struct user_functions *user; /* or NULL */
	struct counter_timer timer; /* zeroed unless --counters is given */
	bool warned_of_absence;
};

static struct error *name_functions(struct counters *counters)
{
	struct pipeline *pipeline = counters->pipeline;
	struct buffer list CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(request, &counters->config->functions) {
		uint32_t label;
		TRY(catalog_add_string(&pipeline->catalog, request->text, &label));
		TRY(VECTOR_PUSH(&counters->labels, label));
		buffer_printf(&list, "%s%s", list.size ? "\n" : "", request->text);
	}
	TRY(buffer_check(&list));
	return catalog_add_string(&pipeline->catalog, (const char *)list.bytes,
				  &pipeline->header.counted_functions);
}

static struct error *create(void *state, const struct source_context *context)
{
	struct counters *counters = state;
	const struct counters_config *config = counters->config = context->config;
	struct pipeline *pipeline = counters->pipeline = context->pipeline;
	struct targets *targets = counters->targets = context->targets;
	const count_requests *requests = &config->functions;
	bool for_cpus = target_is_machine_wide(targets->config) && !requests->count;
	TRY(counter_set_init(&counters->set, config, for_cpus, pipeline));
	if (!requests->count)
		return NULL;

	bool any_user = count_requests_have(requests, COUNT_USER);
	TRY(name_functions(counters));
	TRY(counting_programs_init(&counters->programs, context->core, &counters->set, requests));
	TRY(kernel_functions_init(&counters->kernel, pipeline, requests, &counters->programs));
	return any_user ? user_functions_create(targets, requests, &counters->programs,
						&counters->user)
			: NULL;
}

static void destroy(void *state)
{
	struct counters *counters = state;
	descriptors_close(&counters->timer.events);
	user_functions_destroy(counters->user);
	kernel_functions_deinit(&counters->kernel);
	counting_programs_deinit(&counters->programs);
	vector_deinit(&counters->labels);
}

static struct error *start(void *state)
{
	struct counters *counters = state;
	if (counters->config->lists.count)
		TRY(counter_timer_init(&counters->timer, counters->targets, &counters->set));
	return kernel_functions_start(&counters->kernel);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct counters *counters = state;
	if (change->watch_broken && counters->timer.set &&
	    !target_is_machine_wide(counters->targets->config))
		TRY(pipeline_warn(counters->pipeline, SOURCE_COUNTERS, change->process->main_thread,
				  "process %u changed its privileges in an exec, and has since "
				  "been missing from the target's totals",
				  change->process->pid));
	return counters->user ? user_functions_notice(counters->user, change) : NULL;
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct counters *counters = state;
	if (counters->user)
		TRY(user_functions_update(counters->user, &wishes->has_more_work));
	if (counters->timer.set)
		TRY(counter_timer_update(&counters->timer));
	return kernel_functions_update(&counters->kernel);
}

static struct error *take_record(void *state, const struct source_record *record)
{
	struct counters *counters = state;
	const struct counting_record *snapshot = (const struct counting_record *)record->header;
	if (snapshot->absent % (1U << counters->set.count) && !counters->warned_of_absence) {
		counters->warned_of_absence = true;
		TRY(pipeline_warn(counters->pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
				  "some calls lack counters: the kernel left a context switch "
				  "unreported, a CPU had been offline, or the PMU was full"));
	}
	struct event event = {
		.time = snapshot->header.time,
		.thread = record->thread,
		.label = counters->labels.items[snapshot->function],
		.counters.call = snapshot->call,
		.counters.phase =
			snapshot->header.kind == COUNTING_ENTRY ? COUNTERS_ENTRY : COUNTERS_EXIT,
	};
	return counter_set_add_snapshot(&counters->set, &counters->pipeline->order, event,
					snapshot->readings, snapshot->absent);
}

static struct error *stop(void *state, uint64_t time)
{
	struct counters *counters = state;
	if (counters->timer.set)
		TRY(counter_timer_read(&counters->timer, time));
	TRY(kernel_functions_stop(&counters->kernel, time));
	return counters->user ? user_functions_stop(counters->user, time) : NULL;
}

const struct source_type counters_source = {
	.state_size = sizeof(struct counters),
	.wire = WIRE_COUNTERS,
	.source = SOURCE_COUNTERS,
	.create = create,
	.destroy = destroy,
	.start = start,
	.notice = notice,
	.update = update,
	.take_record = take_record,
	.stop = stop,
};
