/*
 * Sends the targets' slab and page allocations, and their frees from any context.
 *
 * An allocation's tracepoint fires after the allocator's work and a free's before it, so the stamps
 * of one address are in order.
 */
#include "bpf/kernel_stack.h"
#include "bpf/kmem_kept.h"
#include "bpf/sampling.h"

/* kmalloc gives this address for no bytes. */
enum { ZERO_SIZE_POINTER = 16 };

const volatile struct kmem_prototypes prototypes;
struct kmem_control control;

static __always_inline bool is_wanted(__u64 size)
{
	return control.keeping && traced_process(current_task()) &&
	       (!settings.sample_interval || is_sampled(size));
}

static __noinline void send_free(void *context, enum kmem_record_kind kind, __u64 address,
				 __u64 size)
{
	struct kmem_record record;
	fill_header(&record.header, WIRE_KMEM, kind);
	record.header.by_other = !traced_process(current_task());
	record.address = address;
	record.size = size;
	if (!send_record(context, &record, __builtin_offsetof(struct kmem_record, kernel_stack),
			 false))
		count_loss(WIRE_KMEM, 1);
}

static __always_inline void send_allocation(void *context, enum kmem_record_kind kind,
					    struct kmem_record *record)
{
	fill_header(&record->header, WIRE_KMEM, kind);
	record->kernel_stack = take_kernel_stack(context, &record->header);
	if (!send_record(context, record, sizeof(*record), false))
		count_loss(WIRE_KMEM, 1);
}

static __always_inline int free_object(void *context, __u64 address)
{
	if (address > ZERO_SIZE_POINTER && drop_object(address) != NOT_KEPT)
		send_free(context, KMEM_RECORD_OBJECT_FREE, address, 0);
	return 0;
}

/* Whoever gets a kept object's address proves that it was freed, even if that went unseen. */
static __always_inline bool take_object(void *context, struct kmem_record *record)
{
	if (record->address <= ZERO_SIZE_POINTER)
		return false;
	record->reused = drop_object(record->address) == KEPT;
	if (is_wanted(record->size)) {
		keep_object(record->address);
		return true;
	}
	if (record->reused)
		send_free(context, KMEM_RECORD_OBJECT_FREE, record->address, 0);
	return false;
}

static __always_inline bool is_recorder(void)
{
	return task_tid(current_task()) == settings.recorder_pid;
}

/* Objects lie in the kernel's linear mapping, whose pages are in the order of their structs. */
static __always_inline __u64 page_struct_offset(__u64 address)
{
	return address / settings.page_size * bpf_core_type_size(struct page);
}

/* For a kernel whose tracepoint does not pass the cache. */
static __always_inline struct kmem_cache *cache_of(__u64 object)
{
	struct page *page = (struct page *)(control.page_of_zero + page_struct_offset(object));
	__u64 head = BPF_CORE_READ(page, compound_head);
	if (head & 1)
		page = (struct page *)(head - 1);
	return bpf_core_type_exists(struct slab) ? BPF_CORE_READ((struct slab *)page, slab_cache)
						 : BPF_CORE_READ(page, slab_cache);
}

/* The arguments of both kinds of allocation start with the call site and the object. */
static __always_inline int allocate_by_size(__u64 *arguments)
{
	struct kmem_record record = { .address = arguments[1], .size = arguments[2] };
	record.slot_size = arguments[3];
	if (prototypes.kmalloc_passes_cache) {
		record.size = record.slot_size;
		record.slot_size = arguments[4];
	}
	record.call_site = arguments[0];
	if (!prototypes.cache_alloc_passes_cache && !control.first_page &&
	    record.slot_size > 2 * settings.page_size && is_recorder())
		control.page_of_zero = control.recorder_page - page_struct_offset(record.address);
	if (take_object(arguments, &record))
		send_allocation(arguments, KMEM_RECORD_KMALLOC, &record);
	return 0;
}

static __always_inline int allocate_from_cache(__u64 *arguments)
{
	struct kmem_record record = { .address = arguments[1], .size = arguments[2] };
	struct kmem_cache *cache = (struct kmem_cache *)arguments[2];
	if (prototypes.cache_alloc_passes_cache)
		record.size = BPF_CORE_READ(cache, object_size);
	if (!take_object(arguments, &record))
		return 0;
	if (!prototypes.cache_alloc_passes_cache)
		cache = cache_of(record.address);
	bpf_probe_read_kernel_str(record.cache, sizeof(record.cache), BPF_CORE_READ(cache, name));
	send_allocation(arguments, KMEM_RECORD_CACHE_ALLOC, &record);
	return 0;
}

#define HOOK(section, name, action) PROGRAM(section, name, __u64 *arguments, action)

/*
 * The kernel skips a program that is running on the CPU already, as when an interrupt frees during
 * a free. A second copy, the twin, then stands in. When both run, the later one finds the address
 * dropped already, and sends nothing.
 */
#define TWINS(section, name, action) HOOK(section, name, action) HOOK(section, name##_twin, action)

TWINS("raw_tp/kfree", on_kfree, free_object(arguments, arguments[1]))
TWINS("raw_tp/kmem_cache_free", on_cache_free, free_object(arguments, arguments[1]))
HOOK("raw_tp/kmalloc", on_kmalloc, allocate_by_size(arguments))
HOOK("raw_tp/kmalloc_node", on_kmalloc_node, allocate_by_size(arguments))
HOOK("raw_tp/kmem_cache_alloc", on_cache_alloc, allocate_from_cache(arguments))
HOOK("raw_tp/kmem_cache_alloc_node", on_cache_alloc_node, allocate_from_cache(arguments))

/*
 * The page frame number of a struct page. Where `first_page` is a guess the difference can be
 * negative, and the mask then keeps distinct frames distinct once they are made into addresses.
 */
static __always_inline __u64 frame_of(__u64 page)
{
	return ((page - control.first_page) & ((1ULL << 46) - 1)) / bpf_core_type_size(struct page);
}

/* The arguments are the struct page and the order. */
static __always_inline int free_pages(__u64 *arguments)
{
	__u64 frame = frame_of(arguments[0]);
	__u64 count = 1ULL << (__u32)arguments[1];
	if (control.first_page && mark_pages(frame, count, false) != NOT_KEPT)
		send_free(arguments, KMEM_RECORD_PAGE_FREE, frame * settings.page_size,
			  count * settings.page_size);
	return 0;
}

TWINS("raw_tp/mm_page_free", on_page_free, free_pages(arguments))

SEC("raw_tp/mm_page_alloc")
int on_page_alloc(__u64 *arguments)
{
	if (!arguments[0])
		return 0;
	if (!control.first_page) {
		control.page_struct_size = bpf_core_type_size(struct page);
		if (is_recorder())
			control.recorder_page = arguments[0];
		return 0;
	}
	__u64 frame = frame_of(arguments[0]);
	__u64 count = 1ULL << (__u32)arguments[1];
	struct kmem_record record = { .address = frame * settings.page_size,
				      .size = count * settings.page_size };
	bool wanted = is_wanted(record.size);
	if (mark_pages(frame, count, wanted) == KEPT)
		send_free(arguments, KMEM_RECORD_PAGE_FREE, record.address, record.size);
	if (wanted)
		send_allocation(arguments, KMEM_RECORD_PAGE_ALLOC, &record);
	return 0;
}

/* What follows covers the frees that have no tracepoint. */

struct bulk {
	void *context;
	const __u64 *objects;
};

VERIFIED_ONCE int free_without_context(__u64 address)
{
	return free_object(0, address);
}

static long free_one_of_bulk(__u32 index, struct bulk *bulk)
{
	__u64 address;
	bpf_probe_read_kernel(&address, sizeof(address), bulk->objects + index);
	return LEGACY ? free_without_context(address) : free_object(bulk->context, address);
}

static __always_inline int free_bulk(void *context, __u64 count, __u64 objects)
{
	/* Larger batches are those of kfree_rcu, whose objects count as freed already. */
	enum { MOST_OBJECTS = 256 };

	struct bulk bulk = { context, (const __u64 *)objects };
	REPEAT_UP_TO(MOST_OBJECTS, count, free_one_of_bulk, &bulk);
	return 0;
}

/*
 * An object counts as freed once it is handed to RCU. The second argument is the object or, in
 * older kernels, the offset of the head within it.
 */
static __always_inline int free_after_grace(void *context, __u64 head, __u64 object)
{
	return free_object(context, object < SMALLEST_PAGE ? head - object : object);
}

/* Read directly, an fentry argument is a typed pointer, on which the verifier bars arithmetic. */
static __always_inline __u64 argument(void *context, __u32 index)
{
	__u64 value = 0;
	if (LEGACY)
		bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)context + index);
	else
		bpf_get_func_arg(context, index, &value);
	return value;
}

TWINS("fentry/kmem_cache_free_bulk", bulk_fentry,
      free_bulk(arguments, argument(arguments, 1), argument(arguments, 2)))
TWINS("fentry/kvfree_call_rcu", rcu_fentry,
      free_after_grace(arguments, argument(arguments, 0), argument(arguments, 1)))
TWINS("fentry/kfree_call_rcu_nolock", nolock_fentry, free_object(arguments, argument(arguments, 1)))

PROGRAM("kprobe/kmem_cache_free_bulk", bulk_kprobe, struct pt_regs *context,
	free_bulk(context, SECOND_ARGUMENT(context), THIRD_ARGUMENT(context)))
PROGRAM("kprobe/kvfree_call_rcu", rcu_kprobe, struct pt_regs *context,
	free_after_grace(context, FIRST_ARGUMENT(context), SECOND_ARGUMENT(context)))
PROGRAM("kprobe/kfree_call_rcu_nolock", nolock_kprobe, struct pt_regs *context,
	free_object(context, SECOND_ARGUMENT(context)))
