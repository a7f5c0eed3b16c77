#include "recorder/session/sources.h"

#include "recorder/system/clock.h"
#include "recorder/targets/scope.h"

extern const struct source_type uprobe_heap_source;
extern const struct source_type cpu_source;
extern const struct source_type kmem_source;
extern const struct source_type preload_heap_source;
extern const struct source_type counters_source;
extern const struct source_type uprobe_counters_source;
extern const struct source_type rss_source;

/*
 * The order matters for the last two. The preload source's finish releases what the others have
 * added, and the kernel's memory takes a while to stop, for which no other source may run on.
 */
static const struct source_type *const types[] = {
	&uprobe_heap_source, &cpu_source,	   &counters_source, &uprobe_counters_source,
	&rss_source,	     &preload_heap_source, &kmem_source,
};

/* Calls a function of every source that has it, and returns the first error. */
#define CALL_EACH(sources, function, ...)                                                          \
	do {                                                                                       \
		VECTOR_FOR_EACH(source, &(sources)->active) {                                      \
			if (source->type->function)                                                \
				TRY(source->type->function(source->state, ##__VA_ARGS__));         \
		}                                                                                  \
	} while (0)

struct error *sources_init(struct sources *sources, struct recording *recording)
{
	*sources = (struct sources){ .recording = recording, .losses_checked_at = clock_now() };
	for (size_t index = 0; index < ARRAY_LENGTH(types); index++) {
		if (!types[index]->is_wanted(recording))
			continue;
		TRY(VECTOR_PUSH(&sources->active, (struct active_source){ types[index], NULL }));
		sources->use_bpf |= types[index]->uses_bpf;
		sources->use_uprobes |= types[index]->uses_uprobes;
	}
	return NULL;
}

void sources_deinit(struct sources *sources)
{
	VECTOR_FOR_EACH(source, &sources->active) {
		if (source->state)
			source->type->destroy(source->state);
	}
	vector_deinit(&sources->active);
}

struct error *sources_create(struct sources *sources)
{
	VECTOR_FOR_EACH(source, &sources->active)
		TRY(source->type->create(sources->recording, &source->state));
	return NULL;
}

struct error *sources_check(struct sources *sources)
{
	CALL_EACH(sources, check);
	return NULL;
}

int sources_prepare_command(void *sources)
{
	int failure = 0;
	VECTOR_FOR_EACH(source, &((struct sources *)sources)->active) {
		if (!failure && source->type->prepare_command)
			failure = source->type->prepare_command(source->state);
	}
	return failure;
}

struct error *sources_start(struct sources *sources)
{
	CALL_EACH(sources, start);
	return NULL;
}

struct error *sources_notice(struct sources *sources, const struct process_change *change)
{
	if (!sources->stopped)
		CALL_EACH(sources, notice, change);
	return NULL;
}

struct error *sources_update(struct sources *sources)
{
	if (!sources->stopped)
		CALL_EACH(sources, update);
	return NULL;
}

struct error *sources_release(struct sources *sources, uint64_t until)
{
	CALL_EACH(sources, release, until);
	return NULL;
}

struct error *sources_stop(struct sources *sources, uint64_t time)
{
	sources->stopped = true;
	CALL_EACH(sources, stop, time);
	return NULL;
}

struct error *sources_finish(struct sources *sources)
{
	CALL_EACH(sources, finish);
	return NULL;
}

static struct error *find_process(struct recording *recording, const struct wire_header *header,
				  struct process **process)
{
	*process = processes_find(&recording->processes, header->pid, header->time);
	if (*process || !target_is_machine_wide(&recording->config->target))
		return NULL;
	TRY(scope_adopt(recording, header->pid, header->time, false));
	*process = processes_find(&recording->processes, header->pid, header->time);
	return NULL;
}

struct error *sources_take_record(void *context, const struct wire_header *header, size_t size)
{
	struct sources *sources = context;
	struct recording *recording = sources->recording;
	recording->core->totals->stack_bytes_received += header->stack_bytes;
	TRY(watcher_catch_up(recording->watcher, header->time));

	struct source_record record = { header, size, .process = NULL };
	if (!header->by_other)
		TRY(find_process(recording, header, &record.process));
	if (!record.process && !header->by_other) {
		/* Until its exec, the command is still a copy of the recorder. */
		sources->orphans[header->source] += header->pid != (uint32_t)recording->launch.pid;
		return NULL;
	}
	if (record.process)
		TRY(processes_name_thread(&recording->processes, record.process, header->tid,
					  header->thread_name, &record.thread));
	VECTOR_FOR_EACH(source, &sources->active) {
		if (source->type->take_record && source->type->source == 1U << header->source)
			return source->type->take_record(source->state, &record);
	}
	return NULL;
}

struct error *sources_report_losses(struct sources *sources)
{
	/* A drop is counted a moment after it happened, so spans reach back a little. */
	const uint64_t slack = 1000000;

	struct recording *recording = sources->recording;
	uint64_t from = sources->losses_checked_at - slack;
	uint64_t now = sources->losses_checked_at = clock_now();
	for (int source = 0; recording->core && source < WIRE_SOURCE_COUNT; source++) {
		const volatile struct wire_loss *loss = &recording->core->totals->losses[source];
		uint64_t dropped = loss->count - sources->reported_losses[source];
		uint64_t orphans = sources->orphans[source];
		sources->reported_losses[source] += dropped;
		sources->orphans[source] = 0;
		if (dropped)
			TRY(recording_add_loss(recording, 1U << source, NULL, from,
					       MAX(loss->last_time, from), dropped, ""));
		if (orphans)
			TRY(recording_add_loss(recording, 1U << source, NULL, from, now, orphans,
					       LOSS_OF_ORPHANS));
	}
	return NULL;
}
