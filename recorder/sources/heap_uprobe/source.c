/* The user heap, seen through uprobes on the allocator's functions. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>

#include "bpf/heap_wire.h"
#include "common/units.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_uprobe/config.h"
#include "recorder/sources/heap_uprobe/cost.h"
#include "recorder/sources/heap_uprobe/plan.h"
#include "recorder/sources/source.h"
#include "recorder/stacks/naming.h"
#include "recorder/stacks/walk.h"
#include "recorder/system/clock.h"
#include "recorder/uprobes/bindings.h"
#include "skeletons/heap.h"

enum { MAX_SAMPLED_BLOCKS = 1 << 20 };
#define SWEEP_INTERVAL (10 * SECOND)

struct uprobe_heap {
	struct pipeline *pipeline;
	struct targets *targets;
	struct heap_bpf *programs;
	struct probe_program on_entry;
	struct probe_program on_exit;
	const char *bar_to_return_probes; /* why they are not safe here, or NULL */
	struct map plans; /* by a binary's serial */
	struct bindings *bindings;
	struct probe_meter meter;
	uint64_t allocations;
	bool found_allocator;
	bool is_fallback;
	uint64_t next_sweep; /* 0 unless a process has exited, and may have left entries in the maps
			      */
};

static struct error *find_plan(struct uprobe_heap *heap, struct binary *binary,
			       struct heap_plan **plan)
{
	struct map_entry *entry;
	TRY(map_insert(&heap->plans, binary->serial, &entry));
	*plan = entry->pointer;
	if (!*plan)
		TRY(heap_plan_create(binary, !heap->bar_to_return_probes, plan));
	entry->pointer = *plan;
	return NULL;
}

static bool needs_probes(void *context, struct binary *binary)
{
	struct heap_plan *plan = NULL;
	struct error *error AUTO_ERROR = find_plan(context, binary, &plan);
	return error || plan->has_allocator;
}

static struct error *attach_group(const struct uprobe_heap *heap, struct probe_site *site,
				  const struct heap_plan *plan, enum probe_group group)
{
	union heap_cookie cookie = { .bits = 0 };
	cookie.generation = site->generation;
	site->request.cookie_bits = cookie.bits;
	site->request.probes = plan->groups[group].items;
	site->request.count = plan->groups[group].count;
	site->request.program = group == GROUP_ENTRIES ? heap->on_entry : heap->on_exit;
	site->request.on_return = group == GROUP_RETURNS;
	return probes_attach(&site->request, site->descriptors);
}

static struct error *warn_of_unseen(const struct uprobe_heap *heap, const struct process *process,
				    const struct binary *binary, const struct heap_plan *plan)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(name, &plan->unseen)
		buffer_printf(&text, "%s%s", text.size ? ", " : "", *name);
	buffer_printf(&text, " in %s %s code has no safe places for probes", binary->path,
		      plan->unseen.count == 1 ? "is unseen: its" : "are unseen: their");
	if (plan->needs_return_probes)
		buffer_printf(&text, ", and %s", heap->bar_to_return_probes);
	TRY(buffer_check(&text));
	heap->pipeline->lacks_heap_calls = true;
	return pipeline_warn(heap->pipeline, SOURCE_HEAP, process->main_thread, "%s",
			     (const char *)text.bytes);
}

static struct error *attach(void *context, struct probe_site *site, struct binary *binary)
{
	struct uprobe_heap *heap = context;
	struct heap_plan *plan;
	TRY(find_plan(heap, binary, &plan));
	heap->found_allocator |= plan->has_allocator;
	if (plan->unseen.count)
		TRY(warn_of_unseen(heap, site->process, binary, plan));
	for (int group = 0; group < GROUP_COUNT; group++)
		TRY(attach_group(heap, site, plan, group));
	return NULL;
}

static struct error *create(void *state, const struct source_context *context)
{
	struct uprobe_heap *heap = state;
	struct pipeline *pipeline = heap->pipeline = context->pipeline;
	heap->targets = context->targets;
	heap->bar_to_return_probes = find_bar_to_return_probes();
	const struct uprobe_heap_config *config = context->config;
	heap->is_fallback = config && config->is_fallback;
	if (!heap->is_fallback)
		TRY(catalog_add_string(&pipeline->catalog, "uprobe",
				       &pipeline->header.heap_method));

	struct heap_bpf *programs = heap->programs = heap_bpf__open();
	if (!programs)
		return error_from_errno(errno, "cannot open the heap's BPF programs");
	TRY(choose_build(programs->skeleton));
	heap->on_entry = PROBE_PROGRAM(programs, heap_entry);
	heap->on_exit = PROBE_PROGRAM(programs, heap_exit);
	bpf_map__set_max_entries(programs->maps.sampled_blocks,
				 pipeline->header.sample_interval ? MAX_SAMPLED_BLOCKS : 1);
	probe_program_prepare(heap->on_entry);
	probe_program_prepare(heap->on_exit);
	TRY(core_load(context->core, programs->skeleton, &programs->rodata->settings,
		      "the heap's BPF programs"));
	heap->meter = (struct probe_meter){
		.map = bpf_map__fd(programs->maps.costs),
		.program = bpf_program__fd(programs->progs.heap_cost_sample),
		.processes = &heap->targets->processes,
		.heap_is_sampled = pipeline->header.sample_interval,
	};

	struct binding_hooks hooks = { SOURCE_HEAP, bpf_map__fd(programs->maps.generations),
				       needs_probes, attach, heap };
	return bindings_create(heap->targets, hooks, &heap->bindings);
}

/* The recorder never comes back to its entry point, so this probe never fires. */
static struct error *check(void *state)
{
	struct uprobe_heap *heap = state;
	int descriptor = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return error_from_errno(errno, "cannot read the recorder's own program");
	struct binary *binary;
	TRY(binaries_acquire(&heap->targets->processes.binaries, descriptor, "", &binary));
	struct probe probe = { .address = elf_file_header(binary->elf)->e_entry };
	struct probe_request request = { getpid(),	 getpid(),	   binary,
					 heap->on_entry, .probes = &probe, .count = 1 };
	descriptor_vector descriptors CLEANUP(descriptors_close) = { 0 };
	struct error *error = probes_attach(&request, &descriptors);
	binary_release(binary);
	return error;
}

static void destroy(void *state)
{
	struct uprobe_heap *heap = state;
	probe_meter_stop(&heap->meter);
	bindings_destroy(heap->bindings);
	MAP_FOR_EACH(entry, &heap->plans)
		heap_plan_destroy(entry->pointer);
	map_deinit(&heap->plans);
	heap_bpf__destroy(heap->programs);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct uprobe_heap *heap = state;
	if (heap->is_fallback && !change->process->is_on_uprobes)
		return NULL;
	if (change->kind == PROCESS_EXITED && !heap->next_sweep)
		heap->next_sweep = change->time + SWEEP_INTERVAL;
	return bindings_notice(heap->bindings, change);
}

/* Makes room in a map of blocks by dropping those of processes that have exited. */
static void sweep(const struct uprobe_heap *heap, const struct bpf_map *blocks)
{
	int map = bpf_map__fd(blocks);
	struct heap_block_key next;
	for (bool more = bpf_map_get_next_key(map, NULL, &next) == 0; more;) {
		struct heap_block_key key = next;
		/* The iteration starts over if its key is deleted meanwhile, which is rare. */
		more = bpf_map_get_next_key(map, &key, &next) == 0;
		if (!processes_find_running(&heap->targets->processes, key.pid))
			bpf_map_delete_elem(map, &key);
	}
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct uprobe_heap *heap = state;
	if (heap->next_sweep && clock_now() >= heap->next_sweep) {
		heap->next_sweep = 0;
		sweep(heap, heap->programs->maps.sampled_blocks);
		sweep(heap, heap->programs->maps.attached_segments);
	}
	probe_meter_update(&heap->meter);
	return bindings_update(heap->bindings, &wishes->has_more_work);
}

static struct error *read_cost(void *state, uint64_t target_time, struct source_cost *cost)
{
	return probe_meter_read(&((struct uprobe_heap *)state)->meter, target_time, cost);
}

static enum heap_call call_of(enum heap_role role)
{
	static const uint8_t calls[HEAP_ENTRY_ROLES] = {
		[HEAP_MALLOC] = BY_MALLOC,    [HEAP_VALLOC] = BY_ALIGNED,
		[HEAP_NEW] = BY_NEW,	      [HEAP_CALLOC] = BY_CALLOC,
		[HEAP_MEMALIGN] = BY_ALIGNED, [HEAP_POSIX_MEMALIGN] = BY_ALIGNED,
		[HEAP_REALLOC] = BY_REALLOC,  [HEAP_REALLOCARRAY] = BY_REALLOC,
		[HEAP_XALLOCX] = BY_REALLOC,  [HEAP_STRDUP] = BY_MALLOC,
	};
	return role < HEAP_ENTRY_ROLES ? calls[role] : BY_UNKNOWN;
}

static struct error *take_record(void *state, const struct source_record *record)
{
	struct uprobe_heap *heap = state;
	struct pipeline *pipeline = heap->pipeline;
	const struct heap_body *body = &((const struct heap_record *)record->header)->body;
	enum heap_record_kind kind = record->header->kind & HEAP_RECORD_KIND_MASK;
	enum heap_call call = call_of(record->header->kind >> HEAP_RECORD_ROLE_SHIFT);
	bool mapping = kind == HEAP_RECORD_MAPPING;
	uint64_t page_size = pipeline->header.page_size;

	if (body->released) {
		struct event event = {
			.time = body->released_time,
			.kind = mapping ? EVENT_UNMAP : EVENT_FREE,
			.heap_call = call,
			.thread = record->thread,
			.block.address = body->released,
			.block.size = mapping ? roundup(body->released_size, page_size) : 0,
		};
		TRY(order_add(&pipeline->order, &event));
	}
	if (!body->allocated)
		return NULL;
	struct event event = {
		.time = record->header->time,
		.kind = mapping ? EVENT_MAP : EVENT_ALLOC,
		.flags = kind == HEAP_RECORD_UNFOLLOWED_BLOCK ? EVENT_UNCERTAIN : 0,
		.thread = record->thread,
		.block.address = body->allocated,
		.block.size = roundup(body->allocated_size, mapping ? page_size : 1),
		.block.replaces = call == BY_REALLOC ? body->replaces : 0,
	};
	TRY(walk_finish(heap->targets->core, &heap->targets->processes, record->process,
			record->header, record->size, &event.stack));
	bool is_new =
		!mapping && call != BY_REALLOC && stack_is_in_new(&pipeline->catalog, event.stack);
	event.heap_call = is_new ? BY_NEW : call;
	heap->allocations += !mapping;
	return order_add(&pipeline->order, &event);
}

static struct error *stop(void *state, uint64_t time)
{
	struct uprobe_heap *heap = state;
	probe_meter_stop(&heap->meter);
	return bindings_stop(heap->bindings, time);
}

static struct error *finish(void *state)
{
	const struct uprobe_heap *heap = state;
	uint64_t unseen = heap->programs->bss->unseen_exits;
	if (unseen)
		TRY(pipeline_warn(
			heap->pipeline, SOURCE_HEAP, EVERY_PROCESS,
			"%s of the lost events are calls that left the allocator by a jump that "
			"could not be probed; a larger buffer would not keep those",
			format_count(unseen).text));
	const struct target_config *target = heap->targets->config;
	/* The injector has said so of a process that it passed on. */
	if (heap->allocations && target->kind == TARGET_COMMAND && !heap->is_fallback &&
	    command_hides_its_heap(target->command[0]))
		return pipeline_warn(heap->pipeline, SOURCE_HEAP, EVERY_PROCESS,
				     "the heap of %s is unseen: " CAUSE_WITHOUT_MALLOC
				     "; " ADVICE_WITHOUT_MALLOC,
				     target->command[0]);
	if (heap->allocations || (heap->pipeline->header.sample_interval && heap->found_allocator))
		return NULL;
	const char *cause = "the target has no malloc that can be found, as when it is static and "
			    "stripped, or written in Go";
	if (launch_ended_as_loader_does(&heap->targets->launch))
		cause = "the command seems to have ended before it had started up; see whether it "
			"lacks a library";
	else if (heap->targets->processes.lacks_children)
		cause = SILENCE_OF_PARENTS;
	else if (heap->found_allocator)
		cause = "the target made none, or has an allocator of its own";
	return pipeline_warn(heap->pipeline, SOURCE_HEAP, EVERY_PROCESS, NOTE_OF_SILENCE "%s",
			     cause);
}

const struct source_type uprobe_heap_source = {
	.state_size = sizeof(struct uprobe_heap),
	.wire = WIRE_HEAP,
	.source = SOURCE_HEAP,
	.create = create,
	.destroy = destroy,
	.check = check,
	.notice = notice,
	.update = update,
	.cost = read_cost,
	.take_record = take_record,
	.stop = stop,
	.finish = finish,
};
