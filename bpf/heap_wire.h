/* What the heap programs and the recorder exchange. */
#pragma once

#include "bpf/early_exit_wire.h"
#include "bpf/wire.h"

/* What a probe stands at. A function's role says how to read its arguments and result. */
enum heap_role {
	HEAP_MALLOC, /* (size, ...) */
	HEAP_VALLOC, /* (size, ...), for an aligned block */
	HEAP_NEW, /* (size, ...) */
	HEAP_CALLOC, /* (count, size) */
	HEAP_MEMALIGN, /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (&block, alignment, size) */
	HEAP_REALLOC, /* (block, size, ...) */
	HEAP_REALLOCARRAY, /* (block, count, size) */
	HEAP_XALLOCX, /* (block, size, extra), and it returns the size that the block has */
	HEAP_STRDUP, /* its result is a string, which gives the size */
	HEAP_MMAP,
	HEAP_MUNMAP,
	HEAP_MREMAP,
	HEAP_SHMAT, /* (id, ...) */
	HEAP_SHMDT, /* (address) */
	/* These need no exit probe: */
	HEAP_FREE, /* (block, ...) */
	HEAP_CATCH, /* a C++ exception was caught, so the calls below have ended */
	HEAP_LOADER, /* the dynamic loader is about to change its list of libraries, or has */
	HEAP_ENTRY_ROLES,
	/* The exits: */
	HEAP_RETURN_INSTRUCTION = HEAP_ENTRY_ROLES,
	HEAP_TAIL_CALL, /* of a function that returns its first argument */
	HEAP_LAST_BRANCH, /* before a return instruction */
	HEAP_RETURNED, /* a return probe */
};

/* Comparing by order keeps each of these tests to one instruction. */
#define ROLE_ALLOCATES_OR_RELEASES(role) ((role) <= HEAP_FREE)
#define ROLE_HAS_EXIT(role) ((role) < HEAP_FREE)
#define ROLE_IS_FOR_MAPPINGS(role) ((role) >= HEAP_MMAP) /* among those that have an exit */
_Static_assert(
	HEAP_MUNMAP == HEAP_MMAP + 1 && HEAP_MREMAP == HEAP_MMAP + 2 &&
		HEAP_SHMAT == HEAP_MMAP + 3 && HEAP_SHMDT == HEAP_MMAP + 4 &&
		HEAP_FREE == HEAP_MMAP + 5 && HEAP_ENTRY_ROLES == HEAP_FREE + 3 &&
		HEAP_CATCH > HEAP_FREE && HEAP_LOADER > HEAP_FREE,
	"the roles for blocks come first, then those for mappings, then free, then the rest");

/* A probe's BPF cookie. */
union heap_cookie {
	__u64 bits;
	struct {
		__u64 generation : 16; /* it counts only while this is its process's generation */
		__u64 role : 5;
		__u64 takes_heap : 1; /* an argument that names a heap comes before the role's */
		/*
		 * The function is glibc's free, or has a return probe. Its entry then needs the
		 * return address only while another call is open.
		 */
		__u64 is_plain : 1;
		__u64 exits_unknown : 1; /* the function has ways out that are not probed */
		/* How far the code of the probe's module reaches, in 4 KiB pages. */
		__u64 pages_below : 20;
		__u64 pages_above : 20;
	};
	/* HEAP_LAST_BRANCH has this in place of the pages. */
	struct {
		__u64 : 24;
		__u64 early_exit : EARLY_EXIT_BITS;
	};
};

_Static_assert(HEAP_RETURNED < 1 << 5, "a role fits in the cookie");
_Static_assert(sizeof(union heap_cookie) == sizeof(__u64), "a cookie is one word");

enum { HEAP_COOKIE_PAGE_SHIFT = 12 };

/* What the probes have cost on one CPU. */
struct heap_costs {
	__u64 hits;
	__u64 samples; /* of the targets' CPU time */
	__u64 samples_in_probes;
	__u64 samples_after_switch; /* of the rest, those in the kernel after a context switch */
	__u64 last_switches; /* of the thread that was sampled last */
	/* Older kernels take no sample while a probe's program runs, so the legacy build times it.
	 */
	__u64 time_in_programs;
	__u64 program_began_at; /* 0 unless one is running */
	/* The registers at the latest hit: */
	__u64 last_ip;
	__u64 last_digest;
};

/* The key of the maps of the blocks that sampling has kept, and of attached System V segments. */
struct heap_block_key {
	__u64 address;
	__u64 pid;
};

enum heap_record_kind {
	HEAP_RECORD_BLOCK,
	HEAP_RECORD_MAPPING,
	HEAP_RECORD_UNFOLLOWED_BLOCK, /* that map was full, so the block's free will go unseen */
};

/* A record's `kind` has one of those in its low bits, and above them the role of the call. */
enum { HEAP_RECORD_ROLE_SHIFT = 2, HEAP_RECORD_KIND_MASK = (1 << HEAP_RECORD_ROLE_SHIFT) - 1 };

/* A release, an allocation or both. A record without an allocation has no stack. */
struct heap_body {
	__u64 released; /* or 0 */
	union {
		__u64 released_size; /* of a mapping */
		__u64 replaces; /* the block that a realloc was given, even if sampling dropped it
				 */
	};
	__u64 released_time; /* before the allocator was entered */
	__u64 allocated; /* or 0; at the header's time */
	__u64 allocated_size;
};

_Static_assert(sizeof(struct heap_body) <= WIRE_BODY_SIZE, "it lies in a wire_stack_record");

struct heap_record {
	struct wire_header header;
	struct heap_body body;
};
