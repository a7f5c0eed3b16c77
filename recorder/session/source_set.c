#include "recorder/session/source_set.h"

#include <assert.h>

#include "bpf/kernel_stack_wire.h"
#include "bpf/python_wire.h"
#include "common/allocator_functions.h"
#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/sources/heap_inject/plan.h"
#include "recorder/sources/heap_uprobe/config.h"
#include "recorder/stacks/python_places.h"
#include "recorder/system/clock.h"
#include "recorder/targets/scope.h"

extern const struct source_type agent_heap_source;
extern const struct source_type injected_heap_source;
extern const struct source_type uprobe_heap_source;
extern const struct source_type kmem_source;
extern const struct source_type cpu_source;
extern const struct source_type off_cpu_source;
extern const struct source_type counters_source;
extern const struct source_type rss_source;
extern const struct source_type regions_source;
extern const struct source_type titles_source;
extern const struct source_type runtimes_source;
extern const struct source_type scan_source;

static bool counts_allocator(const count_requests *requests)
{
	VECTOR_FOR_EACH(request, requests) {
		if (request->kind == COUNT_USER &&
		    (allocator_function_find(request->name).function ||
		     starts_with(request->name, "operator ")))
			return true;
	}
	return false;
}

/* A command is held for either its probes or the agent, and no probe can go into a patch. */
static bool may_inject(const struct record_config *config)
{
	VECTOR_FOR_EACH(request, &config->counters.functions) {
		if (request->kind == COUNT_USER &&
		    (config->target.command || is_ever_patched(request->name)))
			return false;
	}
	return true;
}

struct error *source_set_init(struct source_set *set, const struct record_config *config)
{
	*set = (struct source_set){ .losses_checked_at = clock_now() };
	set->agent.ring_size = config->buffer_size;
	set->agent.open_files = sysconf(_SC_OPEN_MAX);
	set->agent.counts_allocator = counts_allocator(&config->counters.functions);
	enum heap_method via = config->via;
	set->agent.python_objects = config->python_objects;
	set->agent.scans = config->scan.is_wanted;
	bool heap = config->sources & SOURCE_HEAP && !config->scan.is_census;
	if (heap)
		TRY(choose_heap_method(&config->target, may_inject(config), &via,
				       &set->agent.obstacle));
	set->scan =
		(struct scan_setup){ &config->scan, .all_on_uprobes = heap && via == VIA_UPROBE };
	bool counts_user = count_requests_have(&config->counters.functions, COUNT_USER);

	const struct {
		bool is_wanted;
		struct active_source source;
	} table[] = {
		{ heap && via == VIA_PRELOAD, { &agent_heap_source, .config = &set->agent } },
		{ heap && via == VIA_INJECT, { &injected_heap_source, .config = &set->agent } },
		{ heap && via == VIA_UPROBE, { &uprobe_heap_source, .uses_uprobes = true } },
		{ config->sources & SOURCE_CPU, { &cpu_source, .config = &config->cpu } },
		{ config->sources & SOURCE_OFF_CPU,
		  { &off_cpu_source, .config = &config->off_cpu } },
		{ config->sources & SOURCE_COUNTERS,
		  { &counters_source, &config->counters, .uses_uprobes = counts_user } },
		{ config->sources & SOURCE_KMEM, { .type = &kmem_source } },
		{ config->target.kind != TARGET_ALL, { .type = &rss_source } },
		{ config->sources & SOURCE_HEAP, { .type = &regions_source } },
		{ true, { .type = &titles_source } },
		{ true, { .type = &runtimes_source } },
		{ config->scan.is_wanted, { &scan_source, .config = &set->scan } },
	};
	/* Routes point into the vector, so it has room for the fallback from the start. */
	TRY(VECTOR_RESERVE(&set->active, ARRAY_LENGTH(table) + 1));
	set->uses_bpf = target_is_machine_wide(&config->target);
	set->injects = heap && via == VIA_INJECT;
	for (size_t row = 0; row < ARRAY_LENGTH(table); row++) {
		if (!table[row].is_wanted)
			continue;
		TRY(VECTOR_PUSH(&set->active, table[row].source));
		set->uses_bpf |= table[row].source.type->take_record != NULL;
		set->uses_uprobes |= table[row].source.uses_uprobes;
	}
	return NULL;
}

void source_set_deinit(struct source_set *set)
{
	VECTOR_FOR_EACH(source, &set->active) {
		if (source->state && source->type->destroy)
			source->type->destroy(source->state);
		free(source->state);
	}
	vector_deinit(&set->active);
}

static struct error *create_source(struct source_set *set, struct active_source *source,
				   struct source_context context)
{
	if (source->type->take_record)
		set->routes[source->type->wire].source = source;
	if (source->type == &uprobe_heap_source && set->agent.python_objects)
		TRY(pipeline_warn(
			context.pipeline, SOURCE_HEAP, EVERY_PROCESS,
			"uprobes do not see the objects in Python's arenas; start it with "
			"PYTHONMALLOC=malloc"));
	context.config = source->config;
	TRY_MEMORY(source->state = calloc(1, source->type->state_size));
	return source->type->create(source->state, &context);
}

struct error *source_set_create(struct source_set *set, struct source_context context)
{
	set->targets = context.targets;
	VECTOR_FOR_EACH(source, &set->active)
		TRY(create_source(set, source, context));
	return NULL;
}

struct error *source_set_fall_back(struct source_set *set, struct source_context context,
				   struct process *process)
{
	const struct active_source *source = set->routes[WIRE_HEAP].source;
	if (!source) {
		static const struct uprobe_heap_config config = { .is_fallback = true };
		struct active_source *added = &set->active.items[set->active.count++];
		*added = (struct active_source){ &uprobe_heap_source, &config,
						 .uses_uprobes = true };
		set->uses_bpf = set->uses_uprobes = true;
		TRY(create_source(set, added, context));
		source = added;
	}
	process->is_on_uprobes = true;
	struct process_change start = { PROCESS_STARTED, process, .time = clock_now() };
	return source->type->notice(source->state, &start);
}

int source_set_prepare_command(void *set)
{
	int failure = 0;
	VECTOR_FOR_EACH(source, &((struct source_set *)set)->active) {
		if (!failure && source->type->prepare_command)
			failure = source->type->prepare_command(source->state);
	}
	return failure;
}

struct error *source_set_notice(struct source_set *set, const struct process_change *change)
{
	VECTOR_FOR_EACH(source, &set->active) {
		/* A source that has stopped early may still point to a process. */
		bool listens = !source->stopped || change->kind == PROCESS_RETIRED;
		if (!set->stopped && listens && source->type->notice)
			TRY(source->type->notice(source->state, change));
	}
	return NULL;
}

struct error *source_set_update(struct source_set *set, struct round_wishes *wishes)
{
	VECTOR_FOR_EACH(source, &set->active) {
		if (!source->stopped && source->type->update)
			TRY(source->type->update(source->state, wishes));
	}
	return NULL;
}

bool source_set_is_ready_to_save(struct source_set *set, uint64_t asked_at, bool is_ending)
{
	bool is_ready = true;
	VECTOR_FOR_EACH(source, &set->active) {
		if (source->type->is_ready_to_save)
			is_ready &=
				source->type->is_ready_to_save(source->state, asked_at, is_ending);
	}
	return is_ready;
}

/* A source hears of changes until its stop is over, since its last look may find new processes. */
static struct error *stop_sources(struct source_set *set, uint64_t time, bool only_heap)
{
	VECTOR_FOR_EACH(source, &set->active) {
		if (source->stopped || (only_heap && !source->type->cost))
			continue;
		if (source->type->stop)
			TRY(source->type->stop(source->state, time));
		source->stopped = true;
	}
	set->stopped = !only_heap;
	VECTOR_FOR_EACH(source, &set->active) {
		if (!source->stopped || source->settled)
			continue;
		source->settled = true;
		if (source->type->settle)
			TRY(source->type->settle(source->state));
	}
	return NULL;
}

struct error *source_set_stop(struct source_set *set, uint64_t time)
{
	if (set->heap_stopped_at)
		TRY(pipeline_add_gap(set->targets->pipeline, SOURCE_HEAP, EVERY_PROCESS,
				     set->heap_stopped_at, time,
				     "watching the heap cost more than --max-overhead allows"));
	return stop_sources(set, time, false);
}

struct error *source_set_stop_heap(struct source_set *set, uint64_t time)
{
	set->heap_stopped_at = time;
	set->targets->pipeline->lacks_heap_calls = true;
	return stop_sources(set, time, true);
}

static_assert((int)PYTHON_PLACE_RECORD != KERNEL_STACK_RECORD, "both kinds come in any source");

struct error *source_set_take_record(void *context, const struct wire_header *header, size_t size)
{
	struct source_set *set = context;
	struct targets *targets = set->targets;
	struct wire_route *route = &set->routes[header->source];
	targets->core->totals->stack_bytes_received += header->stack_bytes;
	TRY(watcher_catch_up(targets->watcher, header->time));

	struct source_record record = { header, size, .process = NULL };
	if (!header->by_other)
		TRY(scope_find_process(targets, header->pid, header->time, &record.process));
	if (header->kind == PYTHON_PLACE_RECORD)
		return record.process
			       ? python_place_take(targets->processes.catalog, record.process,
						   header + 1, size - sizeof(*header))
			       : NULL;
	if (!record.process && !header->by_other) {
		/* Until its exec the command is a copy of the recorder, so this is no loss. */
		route->orphans += header->pid != (uint32_t)targets->launch.pid;
		return NULL;
	}
	if (record.process)
		TRY(processes_name_thread(&targets->processes, record.process, header->tid,
					  header->thread_name, &record.thread));
	return route->source->type->take_record(route->source->state, &record);
}

struct error *source_set_report_losses(struct source_set *set)
{
	struct pipeline *pipeline = set->targets->pipeline;
	/* A program counts a drop a moment after the event, so a span reaches back a little. */
	uint64_t from = set->losses_checked_at - MILLISECOND;
	uint64_t now = set->losses_checked_at = clock_now();
	for (int wire = 0; wire < WIRE_SOURCE_COUNT; wire++) {
		struct wire_route *route = &set->routes[wire];
		if (!route->source)
			continue;
		enum source source = route->source->type->source;
		const volatile struct wire_totals *totals = set->targets->core->totals;
		uint64_t dropped = totals->losses[wire].count - route->reported_losses;
		route->reported_losses += dropped;
		pipeline->lacked_room |= totals->overflowed != 0;
		if (dropped)
			TRY(pipeline_add_loss(pipeline, source, EVERY_PROCESS, from,
					      MAX(totals->losses[wire].last_time, from), dropped,
					      ""));
		if (route->orphans)
			TRY(pipeline_add_loss(pipeline, source, EVERY_PROCESS, from, now,
					      route->orphans, LOSS_OF_ORPHANS));
		route->orphans = 0;
	}
	return NULL;
}
