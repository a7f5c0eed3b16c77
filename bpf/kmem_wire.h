/* What the programs on the kernel's allocators and the recorder exchange. */
#pragma once

#include "bpf/kernel_stack_wire.h"

enum kmem_record_kind {
	KMEM_RECORD_KMALLOC,
	KMEM_RECORD_CACHE_ALLOC,
	KMEM_RECORD_PAGE_ALLOC,
	KMEM_RECORD_OBJECT_FREE,
	KMEM_RECORD_PAGE_FREE,
};

enum { KMEM_CACHE_NAME_SIZE = 32 };

/* The record of a free is sent only as far as `size`. */
struct kmem_record {
	struct wire_header header;
	__u64 address;
	__u64 size;
	__u32 kernel_stack;
	__u32 slot_size; /* of kmalloc's size class */
	__u64 reused; /* a kept object had this address, and its free went unseen */
	union {
		char cache[KMEM_CACHE_NAME_SIZE];
		__u64 call_site; /* of a kmalloc */
	};
};

/* How this kernel's tracepoints pass their arguments. */
struct kmem_prototypes {
	__u8 kmalloc_passes_cache; /* as its third, ahead of the sizes */
	__u8 cache_alloc_passes_cache; /* in place of the sizes, or ahead of them */
};

/* The recorder and the programs both read and write this while they run. */
struct kmem_control {
	__u64 first_page; /* the address of the struct page of frame 0; 0 until that is known */
	__u64 recorder_page; /* until then, the struct page that the recorder was last given */
	__u64 page_struct_size;
	/* The struct page that the address 0 would have, by the recorder's last large kmalloc. */
	__u64 page_of_zero;
	__u64 keeping; /* allocations are recorded */
};
