/* The kernel's slab and page allocations, seen through its tracepoints. */
#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/sources/kmem/programs.h"
#include "recorder/system/clock.h"

#define MISS_CHECK_INTERVAL (10 * MILLISECOND)

struct kmem {
	struct pipeline *pipeline;
	struct kmem_programs programs;
	struct map kmalloc_labels; /* by the size class */
	struct map doubtful_caches; /* by label: whether its objects may be freed unseen */
	struct map call_sites; /* of kmalloc: whether the slab allocator itself calls there */
	uint64_t last_large_object; /* while it is live */
	bool any_missed;
	uint64_t misses_checked_at;
};

/* The caches that the kernel is known to free in bulk, or with kfree_rcu. */
static struct error *doubt_caches(struct kmem *kmem)
{
	static const char *const names[] = { "maple_node",	  "skbuff_head_cache",
					     "skbuff_small_head", "io_kiocb",
					     "ip_fib_alias",	  "net_bridge_fdb_entry",
					     "bridge_fdb_cache",  "nf_conntrack_expect",
					     "ext4_system_zone",  "inet_peer_cache" };

	for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
		uint32_t label;
		TRY(catalog_add_string(&kmem->pipeline->catalog, names[index], &label));
		TRY(map_set(&kmem->doubtful_caches, label, 0));
	}
	return pipeline_warn(
		kmem->pipeline, SOURCE_KMEM, EVERY_PROCESS,
		"this kernel allows neither fentry programs nor kprobes, so frees in "
		"bulk or by kfree_rcu go unseen: objects from kmalloc, and from caches "
		"known to be freed that way, are marked uncertain");
}

static struct error *create(void *state, const struct source_context *context)
{
	struct kmem *kmem = state;
	kmem->pipeline = context->pipeline;
	TRY(kmem_programs_init(&kmem->programs, context));
	return kmem->programs.sees_bulk_frees ? NULL : doubt_caches(kmem);
}

static void destroy(void *state)
{
	struct kmem *kmem = state;
	kmem_programs_deinit(&kmem->programs);
	map_deinit(&kmem->kmalloc_labels);
	map_deinit(&kmem->doubtful_caches);
	map_deinit(&kmem->call_sites);
}

static struct error *start(void *state)
{
	struct kmem *kmem = state;
	kmem_programs_take_misses(&kmem->programs);
	kmem->misses_checked_at = clock_now();
	kmem->programs.skeleton->bss->control.keeping = true;
	return NULL;
}

static struct error *report_misses(struct kmem *kmem)
{
	uint64_t from = kmem->misses_checked_at;
	kmem->misses_checked_at = clock_now();
	uint64_t misses = kmem_programs_take_misses(&kmem->programs);
	if (!misses)
		return NULL;
	if (!kmem->any_missed)
		TRY(pipeline_warn(kmem->pipeline, SOURCE_KMEM, EVERY_PROCESS,
				  "the kernel skipped some events that interrupted the tracing of "
				  "others; they count as lost, whoever's they were, and no buffer "
				  "size helps"));
	kmem->any_missed = true;
	return pipeline_add_loss(kmem->pipeline, SOURCE_KMEM, EVERY_PROCESS, from, clock_now(),
				 misses, "the kernel skipped them");
}

static struct error *update(void *state, struct round_wishes *wishes UNUSED)
{
	struct kmem *kmem = state;
	return clock_now() < kmem->misses_checked_at + MISS_CHECK_INTERVAL ? NULL
									   : report_misses(kmem);
}

/* Beyond two pages, kmalloc has no cache and goes to the page allocator. */
static bool is_large(const struct kmem *kmem, const struct kmem_record *record)
{
	return record->slot_size > 2 * kmem->pipeline->header.page_size;
}

/* Names the allocation's kmalloc cache as /proc/slabinfo does. */
static struct error *label_kmalloc(struct kmem *kmem, const struct kmem_record *record,
				   uint32_t *label)
{
	uint32_t size = is_large(kmem, record) ? 0 : record->slot_size;
	struct map_entry *known;
	TRY(map_insert(&kmem->kmalloc_labels, size, &known));
	*label = known->value;
	if (*label)
		return NULL;
	char name[KMEM_CACHE_NAME_SIZE] = "kmalloc-large";
	if (size)
		snprintf(name, sizeof(name), size % 1024 ? "kmalloc-%u" : "kmalloc-%uk",
			 size % 1024 ? size : size / 1024);
	TRY(catalog_add_string(&kmem->pipeline->catalog, name, label));
	known->value = *label;
	return NULL;
}

static struct error *describe_object(struct kmem *kmem, const struct kmem_record *record,
				     struct event *event)
{
	bool doubtful = !kmem->programs.sees_bulk_frees;
	if (record->header.kind == KMEM_RECORD_KMALLOC) {
		TRY(label_kmalloc(kmem, record, &event->label));
	} else {
		TRY(string_table_add(&kmem->pipeline->catalog.strings, record->cache,
				     sizeof(record->cache), &event->label));
		if (doubtful && record->reused)
			TRY(map_set(&kmem->doubtful_caches, event->label, 0));
		doubtful = map_find(&kmem->doubtful_caches, event->label);
	}
	event->flags = doubtful ? EVENT_UNCERTAIN : 0;
	return NULL;
}

/* Some kernels report a large kmalloc twice in a row. */
static bool is_repeat(struct kmem *kmem, const struct kmem_record *record)
{
	if (record->header.kind != KMEM_RECORD_KMALLOC || !is_large(kmem, record))
		return false;
	bool repeat = record->reused && record->address == kmem->last_large_object;
	kmem->last_large_object = repeat ? 0 : record->address;
	return repeat;
}

/*
 * SLUB takes its sheaves of free objects, and each slab's vector for accounting, from kmalloc. They
 * serve whoever comes next, so they are not the doing of the task that happened to need one first.
 */
static struct error *is_allocators_own(struct kmem *kmem, const struct kmem_record *record,
				       bool *is_own)
{
	static const char *const functions[] = { "__alloc_empty_sheaf",
						 "alloc_empty_sheaf",
						 "alloc_full_sheaf",
						 "__pcs_replace_",
						 "__kfree_rcu_sheaf",
						 "kmem_cache_prefill_sheaf",
						 "alloc_slab_obj_exts",
						 "memcg_alloc_slab_cgroups",
						 "memcg_alloc_page_obj_cgroups",
						 NULL };

	const struct map_entry *known = map_find(&kmem->call_sites, record->call_site);
	*is_own = known && known->value;
	if (known)
		return NULL;
	struct catalog *catalog = &kmem->pipeline->catalog;
	uint32_t frame;
	TRY(kernel_names_find(kmem->programs.stacks.names, catalog, record->call_site - 1,
			      record->header.time, &frame, &(bool){ true }));
	*is_own = starts_with_any(catalog_string(catalog, catalog_frame(catalog, frame)->name),
				  functions);
	return map_set(&kmem->call_sites, record->call_site, *is_own);
}

static struct error *take_record(void *state, const struct source_record *source)
{
	static const uint8_t kind_of_record[] = {
		[KMEM_RECORD_KMALLOC] = EVENT_SLAB_ALLOC,
		[KMEM_RECORD_CACHE_ALLOC] = EVENT_SLAB_ALLOC,
		[KMEM_RECORD_PAGE_ALLOC] = EVENT_PAGE_ALLOC,
		[KMEM_RECORD_OBJECT_FREE] = EVENT_SLAB_FREE,
		[KMEM_RECORD_PAGE_FREE] = EVENT_PAGE_FREE,
	};

	struct kmem *kmem = state;
	if (source->header->kind == KERNEL_STACK_RECORD)
		return kernel_stacks_take_record(&kmem->programs.stacks, source->header,
						 source->size);
	const struct kmem_record *record = (const struct kmem_record *)source->header;
	bool is_own = false;
	if (record->header.kind == KMEM_RECORD_KMALLOC)
		TRY(is_allocators_own(kmem, record, &is_own));
	if (is_own ? !record->reused : is_repeat(kmem, record))
		return NULL;
	/* The allocator's own object only shows that an earlier one at its address was freed. */
	struct event event = {
		.time = record->header.time,
		.kind = is_own ? EVENT_SLAB_FREE : kind_of_record[record->header.kind],
		.thread = source->thread,
		.block = { .address = record->address, .size = is_own ? 0 : record->size },
	};
	if (event.kind == EVENT_SLAB_ALLOC)
		TRY(describe_object(kmem, record, &event));
	if (event_allocates(&event))
		TRY(kernel_stacks_add(&kmem->programs.stacks, record->kernel_stack, event.time,
				      &event.stack));
	return order_add(&kmem->pipeline->order, &event);
}

static struct error *stop(void *state, uint64_t time UNUSED)
{
	((struct kmem *)state)->programs.skeleton->bss->control.keeping = false;
	return NULL;
}

/*
 * The kernel frees much only after an RCU grace period, or a chain of them: a task, its files and
 * its page tables, say. Those frees are waited for, or all of that would look leaked.
 */
static struct error *settle(void *state)
{
	enum { GRACE_PERIODS = 4 };

	struct kmem *kmem = state;
	for (int period = 0; period < GRACE_PERIODS; period++) {
		/* This waits for one, unless there is a single CPU or a tickless one. */
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
		usleep(20000);
	}
	kmem_bpf__detach(kmem->programs.skeleton);
	return report_misses(kmem);
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	kernel_stacks_mark_rows(&((struct kmem *)state)->programs.stacks, marks);
}

const struct source_type kmem_source = {
	.state_size = sizeof(struct kmem),
	.wire = WIRE_KMEM,
	.source = SOURCE_KMEM,
	.create = create,
	.destroy = destroy,
	.start = start,
	.update = update,
	.take_record = take_record,
	.mark_rows = mark_rows,
	.stop = stop,
	.settle = settle,
};
