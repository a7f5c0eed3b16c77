#include "analyzer/models/counters.h"

#include <stddef.h>
#include <string.h>

#include "analyzer/models/amount.h"

/* Names an open call. Ids are reused, so the serial number tells whether the call has ended. */
struct call_reference {
	uint64_t serial;
	uint32_t call;
};

/* One thread's calls of one function. */
struct lane {
	uint32_t tid;
	uint32_t idle_task; /* all have the id 0, so their names tell them apart */
	uint32_t label;
	/* Not part of the lane's identity: */
	struct call_reference innermost;
};

struct open_call {
	uint64_t serial;
	uint64_t time;
	uint32_t function;
	uint16_t present;
	struct call_reference caller;
	struct {
		struct counter_reading at_entry;
		struct counter_reading inner; /* what the calls within it have put in the totals */
	} counters[];
};

static struct error *find_function(struct counter_model *model, uint32_t label, uint32_t *index)
{
	struct map_entry *entry;
	TRY(map_insert(&model->function_of_label, label, &entry));
	if (!entry->value) {
		const char *name = catalog_string(model->playback->catalog, label);
		TRY(VECTOR_PUSH(&model->functions, (struct counted_function){ .name = name }));
		entry->value = model->functions.count;
	}
	*index = entry->value - 1;
	return NULL;
}

static uint64_t call_key(uint32_t lane, uint32_t call)
{
	return (uint64_t)lane << 32 | call;
}

static void count_unmatched(struct counter_model *model, uint32_t function, uint64_t time)
{
	model->functions.items[function].unmatched += time >= model->playback->selection.from;
}

static struct error *enter(struct counter_model *model, const struct event *event,
			   uint32_t function, uint32_t lane_id)
{
	struct lane *lane = intern_table_row(&model->lanes, lane_id);
	struct map_entry *entry;
	TRY(map_insert(&model->open_calls, call_key(lane_id, event->counters.call), &entry));
	struct open_call *call = entry->pointer;
	if (call) {
		count_unmatched(model, function, call->time);
		lane->innermost = call->caller;
	} else {
		call = malloc(sizeof(*call) + model->names->count * sizeof(call->counters[0]));
		TRY_MEMORY(call);
		entry->pointer = call;
	}

	*call = (struct open_call){ .serial = ++model->entries,
				    .time = event->time,
				    .function = function,
				    .present = event->counters.present,
				    .caller = lane->innermost };
	memset(call->counters, 0, model->names->count * sizeof(call->counters[0]));
	for (unsigned counter = 0; counter < model->names->count; counter++) {
		if (call->present >> counter & 1)
			call->counters[counter].at_entry = event->counters.readings[counter];
	}
	lane->innermost = (struct call_reference){ call->serial, event->counters.call };
	return NULL;
}

static struct error *rank_call(const struct counter_model *model, struct counted_function *function,
			       const struct counted_call *call)
{
	size_t place = function->slowest.count;
	if (place < model->slowest_kept)
		TRY(VECTOR_PUSH(&function->slowest, *call));
	for (; place && function->slowest.items[place - 1].duration < call->duration; place--) {
		if (place < function->slowest.count)
			function->slowest.items[place] = function->slowest.items[place - 1];
		function->slowest.items[place - 1] = *call;
	}
	return NULL;
}

static struct error *count_call(struct counter_model *model, const struct event *event,
				const struct open_call *call, struct open_call *caller)
{
	struct counted_function *function = &model->functions.items[call->function];
	struct counted_call counted = { .start_time = call->time,
					.duration = event->time - call->time,
					.thread = event->thread };
	function->calls++;
	for (unsigned counter = 0; counter < model->names->count; counter++) {
		struct counter_reading spent;
		struct counter_reading own;
		counted.values[counter] = NAN;
		if (!((call->present & event->counters.present) >> counter & 1) ||
		    !reading_difference(event->counters.readings[counter],
					call->counters[counter].at_entry, &spent))
			continue;
		function->calls_read[counter]++;
		if (reading_difference(spent, call->counters[counter].inner, &own))
			reading_add(&function->totals[counter], own);
		if (caller)
			reading_add(&caller->counters[counter].inner, spent);
		if (counter == model->names->wall_time)
			counted.duration = spent.value;

		counted.values[counter] = reading_scaled(spent);
		if (!isnan(counted.values[counter]))
			TRY(distribution_add(&function->per_call[counter],
					     round_unsigned(counted.values[counter])));
	}
	if (model->listener.listen)
		TRY(model->listener.listen(model->listener.context, function->name, &counted,
					   event->time));
	return rank_call(model, function, &counted);
}

static struct error *leave(struct counter_model *model, const struct event *event,
			   uint32_t function, uint32_t lane_id)
{
	uint64_t key = call_key(lane_id, event->counters.call);
	struct open_call *call AUTO_FREE = map_get_pointer(&model->open_calls, key);
	if (!call) {
		count_unmatched(model, function, event->time);
		return NULL;
	}
	map_remove(&model->open_calls, key);
	struct lane *lane = intern_table_row(&model->lanes, lane_id);
	lane->innermost = call->caller;
	if (event->time < model->playback->selection.from)
		return NULL;
	struct open_call *caller =
		map_get_pointer(&model->open_calls, call_key(lane_id, call->caller.call));
	return count_call(model, event, call,
			  caller && caller->serial == call->caller.serial ? caller : NULL);
}

static void follow_timer(struct counter_model *model, const struct event *event)
{
	struct target_counters *target = &model->target;
	const struct selection *selection = &model->playback->selection;
	model->saw_timer = true;
	for (unsigned counter = 0;
	     counter < model->names->count && !selection_is_of_some(selection); counter++) {
		uint64_t since;
		struct counter_reading added;
		if (!timer_track_step(&model->timer, event, counter, &since, &added) ||
		    (selection->from && event->time <= selection->from))
			continue;
		/* The wall clock's reading need not count from the recording's start. */
		if (counter == model->names->wall_time)
			added = (struct counter_reading){ .value = event->time - since };
		target->from_time = target->present ? MIN(target->from_time, since) : since;
		target->to_time = event->time;
		target->present |= 1U << counter;
		reading_add(&target->totals[counter], added);
	}
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct counter_model *model = context;
	const struct playback *playback = model->playback;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind != EVENT_COUNTERS)
			continue;
		if (event->counters.phase == COUNTERS_TIMER) {
			follow_timer(model, event);
			continue;
		}
		const struct thread *thread = catalog_thread(playback->catalog, event->thread);
		if (!playback_selects(playback, thread->image))
			continue;
		uint32_t function;
		uint32_t lane;
		TRY(find_function(model, event->label, &function));
		struct lane key = { .tid = thread->tid,
				    .idle_task = thread->tid ? 0 : thread->name,
				    .label = event->label };
		TRY(intern_table_add(&model->lanes, &key, &lane));
		TRY(event->counters.phase == COUNTERS_ENTRY ? enter(model, event, function, lane)
							    : leave(model, event, function, lane));
	}

	/* A call that is open at the window's end may well end after it, so it is not unmatched. */
	if (batch->end && playback->selection.to >= playback->status->end_time) {
		MAP_FOR_EACH(entry, &model->open_calls) {
			const struct open_call *call = entry->pointer;
			if (call)
				count_unmatched(model, call->function, call->time);
		}
	}
	return NULL;
}

struct error *counter_model_create(struct playback *playback, size_t slowest_kept,
				   struct counter_model **model)
{
	struct counter_model *created AUTO(counter_model_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	*created = (struct counter_model){ playback, &playback->counters,
					   .slowest_kept = slowest_kept };
	intern_table_init(&created->lanes, sizeof(struct lane),
			  offsetof(struct lane, label) + sizeof(uint32_t));
	timer_track_init(&created->timer, playback);

	id_list labels CLEANUP(vector_deinit) = { 0 };
	TRY(header_list_split(playback->catalog, playback->header->counted_functions, &labels));
	uint32_t index;
	VECTOR_FOR_EACH(label, &labels)
		TRY(find_function(created, *label, &index));
	TRY(playback_add_window_consumer(playback, consume, created, KIND(EVENT_COUNTERS)));
	*model = TAKE(created);
	return NULL;
}

void counter_model_destroy(struct counter_model *model)
{
	if (!model)
		return;
	VECTOR_FOR_EACH(function, &model->functions) {
		for (int counter = 0; counter < COUNTERS_MAX; counter++)
			distribution_deinit(&function->per_call[counter]);
		vector_deinit(&function->slowest);
	}
	MAP_FOR_EACH(entry, &model->open_calls)
		free(entry->pointer);
	vector_deinit(&model->functions);
	map_deinit(&model->function_of_label);
	intern_table_deinit(&model->lanes);
	map_deinit(&model->open_calls);
	free(model);
}
