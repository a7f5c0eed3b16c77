#include "recorder/sources/scan/records.h"

#include "recorder/sources/scan/labels.h"
#include "recorder/stacks/naming.h"
#include "recorder/system/clock.h"

struct writing {
	struct processes *processes;
	struct process *process;
	uint64_t moment;
	const struct subject *subject;
	const struct scan_analysis *analysis;
	uint64_t count;
	uint32_t *numbers; /* by holder: its number in the trace, or 0 */
	size_t next_site;
	size_t next_sharer;
};

static struct error *put(struct writing *writing, struct event record)
{
	struct event *place;
	TRY(order_add_in_turn(&writing->processes->pipeline->order, writing->moment, &place));
	record.time = place->time;
	record.kind = EVENT_SCAN;
	record.thread = writing->process->main_thread;
	*place = record;
	writing->count++;
	return NULL;
}

static struct event sum_record(enum scan_record type, struct tally tally, uint64_t detail)
{
	return (struct event){ .scan_record = type,
			       .scan.sum = { tally.bytes, tally.blocks, detail } };
}

static struct error *put_runs(struct writing *writing)
{
	const struct scan_analysis *analysis = writing->analysis;
	const word_list *unjudged = &analysis->blocks.unjudged;
	size_t next_unjudged = 0;
	struct event run = { .scan_record = SCAN_RUN };
	for (size_t block = 0; block < analysis->blocks.spans.count; block++) {
		if (!origin_is_recorded(analysis->blocks.origins.items[block]))
			continue;
		uint64_t start = analysis->blocks.spans.items[block].start;
		uint8_t class = analysis->forest.classes[block];
		uint32_t leader = class == CLASS_INDIRECT ? analysis->leaders[block] : 0;
		bool goes_on = class == run.scan_variant && leader == run.stack;
		for (; next_unjudged < unjudged->count && unjudged->items[next_unjudged] < start;
		     next_unjudged++)
			goes_on = false;
		if (!goes_on) {
			if (run.scan_variant != CLASS_UNSCANNED)
				TRY(put(writing, run));
			run.scan_variant = class;
			run.stack = leader;
			run.scan.run.address = start;
		}
		run.scan.run.size = start + 1 - run.scan.run.address;
	}
	return run.scan_variant == CLASS_UNSCANNED ? NULL : put(writing, run);
}

static struct error *put_with_type(struct writing *writing, struct event record)
{
	const char *type = writing->analysis->types.names.strings.items[record.label];
	TRY(catalog_add_passing_string(writing->processes->catalog, type, &record.label));
	return put(writing, record);
}

static struct error *name_global(const struct writing *writing, const struct root *root,
				 uint32_t *stack)
{
	struct catalog *catalog = writing->processes->catalog;
	const struct scan_module *module = &writing->subject->modules.list.items[root->owner];
	struct frame frame = { .address = root->address - module->bias,
			       .module = module->binary->module };
	/* A symbol table may spell a version after the name. */
	if (root->symbol)
		TRY(string_table_add_passing(&catalog->strings, root->symbol,
					     MIN(strcspn(root->symbol, "@"), STRING_MAX_LENGTH),
					     &frame.name));
	uint32_t id;
	TRY(catalog_add(catalog, TABLE_FRAMES, &frame, &id));
	return catalog_add_stack(catalog, STACK_EMPTY, id, stack);
}

static struct error *name_root(const struct writing *writing, const struct root *root,
			       struct event *record)
{
	record->scan_variant = root->kind;
	if (root->owner == NO_OWNER)
		return NULL;
	if (root->kind == ROOT_GLOBAL)
		return name_global(writing, root, &record->stack);
	const struct subject_thread *thread = &writing->subject->threads.items[root->owner];
	TRY(catalog_add_passing_string(writing->processes->catalog, thread->name, &record->label));
	if (!root->address)
		return NULL;
	struct address_list frames = { thread->frame_code.items + root->address - 1,
				       thread->frame_code.count - (root->address - 1), false };
	return name_user_stack(writing->processes, writing->process, writing->moment, frames,
			       &record->stack);
}

static struct error *put_site(struct writing *writing, const struct holder_site *site)
{
	struct event record = sum_record(SCAN_SITE, site->tally, 0);
	record.scan_variant = site->is_below;
	record.stack = site->stack;
	return put(writing, record);
}

static struct error *put_details(struct writing *writing, uint32_t index)
{
	const struct holders *holders = &writing->analysis->holders;
	const struct holder *holder = &holders->list.items[index];
	if (holder->own.blocks)
		TRY(put(writing, sum_record(SCAN_OWN, holder->own, holder->size)));
	for (; writing->next_site < holders->sites.count &&
	       holders->sites.items[writing->next_site].holder <= index;
	     writing->next_site++) {
		const struct holder_site *site = &holders->sites.items[writing->next_site];
		if (site->holder == index)
			TRY(put_site(writing, site));
	}
	for (; writing->next_sharer < holders->sharers.count &&
	       holders->sharers.items[writing->next_sharer].holder <= index;
	     writing->next_sharer++) {
		const struct holder_sharer *sharer = &holders->sharers.items[writing->next_sharer];
		if (writing->numbers[sharer->other])
			TRY(put(writing,
				sum_record(SCAN_SHARER, (struct tally){ 0, sharer->pointers },
					   writing->numbers[sharer->other])));
	}
	return NULL;
}

static struct error *put_holder(struct writing *writing, uint32_t index)
{
	const struct holder *holder = &writing->analysis->holders.list.items[index];
	if (holder->depth) {
		struct event record =
			sum_record(SCAN_HOLDER, holder->whole, writing->numbers[holder->parent]);
		record.label = label_type(holder->label);
		TRY(put_with_type(writing, record));
	} else {
		struct event record = sum_record(SCAN_ROOT, holder->whole, 0);
		TRY(name_root(writing, &writing->analysis->graph.roots.items[index], &record));
		TRY(put(writing, record));
	}
	return put_details(writing, index);
}

/* The roots that are too small to keep become one of each kind, with no name. */
static struct error *put_small_roots(struct writing *writing, enum root_kind kind)
{
	const struct holders *holders = &writing->analysis->holders;
	const struct graph *graph = &writing->analysis->graph;
	struct tally sum = { 0 };
	for (size_t root = 0; root < graph->roots.count; root++) {
		if (graph->roots.items[root].kind == kind && !holders->list.items[root].is_kept)
			tally_add(&sum, holders->list.items[root].whole);
	}
	struct event record = sum_record(SCAN_ROOT, sum, 0);
	record.scan_variant = kind;
	return sum.blocks ? put(writing, record) : NULL;
}

static struct error *put_holders(struct writing *writing)
{
	const struct holders *holders = &writing->analysis->holders;
	uint32_t *numbers AUTO_FREE = NULL;
	TRY_ALLOCATE(numbers, holders->list.count);
	writing->numbers = numbers;
	for (uint32_t index = 0, count = 0; index < holders->list.count; index++)
		numbers[index] = holders->list.items[index].is_kept ? ++count : 0;
	for (uint32_t index = 0; index < holders->list.count; index++) {
		if (numbers[index])
			TRY(put_holder(writing, index));
	}
	for (enum root_kind kind = 0; kind < ROOT_KIND_COUNT; kind++)
		TRY(put_small_roots(writing, kind));
	return NULL;
}

struct error *records_write_scan(struct processes *processes, struct process *process,
				 struct scan_heading heading, const struct subject *subject,
				 const struct scan_analysis *analysis)
{
	struct order *order = &processes->pipeline->order;
	struct writing writing = { processes, process, heading.moment, subject,
				   .analysis = analysis };
	struct event begin = {
		.scan_record = SCAN_BEGIN,
		.scan_variant = heading.occasion,
		.scan.begin = { order_trace_time(order, heading.moment), heading.pause,
				heading.flags },
	};
	TRY(catalog_add_string(processes->catalog, subject->modules.hiding_runtime, &begin.label));
	TRY(put(&writing, begin));
	TRY(put_runs(&writing));
	VECTOR_FOR_EACH(record, &analysis->census)
		TRY(put_with_type(&writing, *record));
	TRY(put_holders(&writing));
	TRY(put(&writing, sum_record(SCAN_END, (struct tally){ 0, writing.count - 1 }, 0)));
	return order_release(order, order->released_time);
}

struct error *records_write_refusal(struct pipeline *pipeline, const struct process *process,
				    enum scan_occasion occasion, const char *reason)
{
	struct event record = { MIN(clock_now(), process->end_time), EVENT_SCAN,
				.scan_record = SCAN_REFUSAL, .scan_variant = occasion,
				.thread = process->main_thread };
	TRY(catalog_add_passing_string(&pipeline->catalog, reason, &record.label));
	return order_add(&pipeline->order, &record);
}
