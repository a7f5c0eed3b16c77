/*
 * Events, as the writer takes them and the reader gives them.
 *
 * An event refers to strings, stacks and threads by their ids in a catalog. Members that its kind
 * does not use are zero.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/heap_call.h"
#include "format/scan_records.h"

/* These numbers are part of the format. A new kind also needs a row in event_kinds, below. */
enum event_kind {
	/* Each space has a pair. All use `block`; those that allocate use `stack` and a size. */
	EVENT_ALLOC,
	EVENT_FREE,
	EVENT_MAP, /* replaces whatever it overlaps */
	EVENT_UNMAP, /* has a size, and may cover parts of several mappings */
	EVENT_SLAB_ALLOC, /* `label` names the cache */
	EVENT_SLAB_FREE,
	EVENT_PAGE_ALLOC, /* the address is the physical one */
	EVENT_PAGE_FREE, /* has a size, and may cover part of an allocation */

	EVENT_CPU_SAMPLE, /* `sample` and `stack` */
	EVENT_COUNTERS, /* `counters`; `label` names the counted function */
	EVENT_RSS, /* `rss` of the thread's process */
	EVENT_FORK, /* the thread is the first of the new process */
	EVENT_EXEC, /* the thread is the first of the new image; the pid's earlier image ends */
	EVENT_EXIT, /* `exit`: the thread's process has ended */

	/* These use `sources`, and concern the thread's process, or all if there is no thread. */
	EVENT_LOSS, /* `span.count` events were dropped between `span.from` and `time` */
	EVENT_GAP, /* an unknown number went unseen in that span; in both, `label` says why */
	EVENT_NOTE, /* `label` is a warning that reports on these sources repeat */

	EVENT_REGION, /* `region` and `region_kind`: a record of a reading of a process's memory */
	EVENT_SCAN, /* a record of a scan of its heap; see scan_records.h */

	/* Both use `wait`, `wait_state`, `wait_marks` and `stack`. */
	EVENT_WAIT, /* the thread was off the CPU */
	EVENT_WAITING, /* a long wait has begun; its length and weight are 0 */

	EVENT_KIND_COUNT,
	EVENT_KIND_LIMIT = 32, /* the format's numbers for kinds of later versions end here */
};

/* A bit for each kind. */
typedef uint32_t kind_set;
#define KIND(kind) ((kind_set)1 << (kind))
#define ALL_KINDS UINT32_MAX

/* A note that starts like this says that the targets had children which were not recorded. */
#define NOTE_OF_CHILDREN "child processes are left out: "
/* What the recorder and the reports then give as the cause if a source has no events. */
#define SILENCE_OF_PARENTS                                                                         \
	"the work may be done by the child processes that were left out; record with --children"
/* A note that starts like this says that the heap had no events, and then gives a cause. */
#define NOTE_OF_SILENCE "no allocation was seen: "

/* A space is a kind of memory with blocks of its own. SPACE_COUNT also stands for "none". */
enum space { SPACE_HEAP, SPACE_MMAP, SPACE_SLAB, SPACE_PAGE, SPACE_COUNT };

/* What was recorded, as bits. */
enum source {
	SOURCE_HEAP = 1, /* the heap and mmap spaces */
	SOURCE_KMEM = 2, /* the slab and page spaces */
	SOURCE_CPU = 4,
	SOURCE_COUNTERS = 8,
	SOURCE_OFF_CPU = 16,
	SOURCE_ALL = 0xffff,
};

enum event_flag {
	/* It arrived after later events were written, and has their time instead of its own. */
	EVENT_LATE = 1,
	/* The block may be freed unseen: it is no certain leak. */
	EVENT_UNCERTAIN = 2,
	/* Only in a checkpoint: the block replaced another, whose free may still come late. */
	EVENT_REPLACED = 4,
};

enum { COUNTERS_MAX = 16 };

/* The most that the reader gives at once. */
enum { BATCH_MAX_EVENTS = 512 };

struct counter_reading {
	uint64_t value;
	uint64_t enabled; /* nanoseconds */
	uint64_t running;
};

enum counter_phase {
	COUNTERS_ENTRY, /* of a call; readings are the thread's own running totals */
	COUNTERS_EXIT,
	COUNTERS_TIMER, /* running totals for the whole target */
	COUNTER_PHASE_COUNT,
};

/*
 * A *reading* is the records from REGION_BEGIN to REGION_END. Those between have an extent and come
 * by address, or have the address 0 and add up several regions. The format fixes these numbers.
 */
enum region_kind {
	REGION_BEGIN, /* the size is the number of running threads */
	/* The size is the number of records between; `resident_kib` compares with rss.anonymous. */
	REGION_END,
	REGION_ANONYMOUS, /* private memory of which /proc tells no more */
	REGION_BREAK, /* the [heap] that brk moves */
	REGION_ARENA, /* what glibc maps for the heaps of other threads */
	REGION_STACKS, /* with an extent, neighbouring threads' stacks and their guards */
	REGION_FILE,
	REGION_SHARED,
	REGION_OTHER, /* stands for any kind of a later version */
	REGION_KIND_COUNT,
};

/* Why a thread is off the CPU. The format fixes these numbers, and those of the marks. */
enum wait_state {
	WAIT_SLEEPING, /* also stands for any state of a later version */
	WAIT_UNINTERRUPTIBLE, /* usually for a disk, or a lock in the kernel */
	WAIT_STOPPED, /* by a signal or a tracer */
	WAIT_RUNNABLE, /* it is in a run queue */
	WAIT_STATE_COUNT,
};

enum wait_mark {
	WAIT_BEGAN_EARLIER = 1, /* its true start lies before `from` */
	WAIT_GOES_ON = 2, /* it had not ended by the end of its length */
	WAIT_ALL_MARKS = 3,
};

/* The innermost frame of a runnable thread's stack has this name. */
#define RUN_QUEUE_NAME "[run queue]"

struct event {
	uint64_t time; /* nanoseconds since the recording began */
	uint8_t kind;
	uint8_t flags;
	union {
		uint16_t sources; /* of an incident */
		uint8_t heap_call; /* a free has BY_REALLOC if that ended the block, or else 0 */
		uint8_t region_kind;
		struct {
			uint8_t scan_record;
			uint8_t scan_variant;
		};
		struct {
			uint8_t wait_state;
			uint8_t wait_marks;
		};
	};
	uint32_t thread;
	uint32_t stack;
	uint32_t label; /* a string */
	union {
		struct {
			uint64_t address;
			uint64_t size;
			/*
			 * The address that a realloc was given, or 0. That block's free is an
			 * earlier event of the same thread, unless sampling or a loss dropped it.
			 */
			uint64_t replaces;
		} block;
		struct {
			uint64_t period;
			uint32_t cpu;
		} sample;
		struct {
			/* It ends at the event's time, or before. */
			uint64_t from;
			uint64_t length;
			uint64_t weight; /* the time that it stands for if it is a sample, else 0 */
		} wait;
		struct {
			/* In the header's order; valid where `present` has a bit. */
			const struct counter_reading *readings;
			/* A call's entry and exit share a number that no open caller has. */
			uint32_t call;
			uint16_t present;
			uint8_t phase;
		} counters;
		struct {
			uint64_t bytes;
			/* Both of these are 0 if unknown. */
			uint64_t anonymous; /* the bytes that are neither a file's nor shared */
			uint64_t writable; /* private address space, resident or not */
		} rss;
		struct {
			uint64_t address;
			uint64_t size;
			uint32_t resident_kib;
			uint32_t proportional_kib; /* a page that n processes share counts 1/n */
		} region;
		union {
			uint64_t numbers[3];
			struct {
				uint64_t moment; /* at which the process was stopped */
				uint64_t pause;
				uint64_t flags; /* enum scan_flag */
			} begin;
			struct {
				uint64_t address;
				uint64_t size;
			} run;
			struct {
				uint64_t bytes;
				uint64_t blocks;
				uint64_t detail;
			} sum;
		} scan;
		struct {
			uint32_t status; /* as wait(2) encodes it on Linux */
			bool known;
		} exit;
		struct {
			uint64_t from;
			uint64_t count;
		} span;
	};
};

enum event_trait {
	IS_MEMORY = 1, /* it has a space, and uses `block` */
	ALLOCATES = 2,
	HAS_SIZE = 4,
	HAS_STACK = 8,
	IS_LIFECYCLE = 16, /* a process image begins or ends */
	IS_INCIDENT = 32, /* it is about the recording, and uses `sources` and `span` */
	IS_WAIT = 64, /* it uses `wait` */
	ALLOCATION = IS_MEMORY | ALLOCATES | HAS_SIZE | HAS_STACK,
};

/* The table is in the header so that the compiler can fold it into the loops over events. */
static const struct event_kind_row {
	const char *name; /* what users call it, or NULL; kinds can share a name */
	uint16_t source; /* that records it; SOURCE_ALL if any does */
	uint8_t traits;
	uint8_t space;
} event_kinds[EVENT_KIND_LIMIT] = {
	[EVENT_ALLOC] = { "alloc", SOURCE_HEAP, ALLOCATION, SPACE_HEAP },
	[EVENT_FREE] = { "free", SOURCE_HEAP, IS_MEMORY, SPACE_HEAP },
	[EVENT_MAP] = { "map", SOURCE_HEAP, ALLOCATION, SPACE_MMAP },
	[EVENT_UNMAP] = { "unmap", SOURCE_HEAP, IS_MEMORY | HAS_SIZE, SPACE_MMAP },
	[EVENT_SLAB_ALLOC] = { "kernel_alloc", SOURCE_KMEM, ALLOCATION, SPACE_SLAB },
	[EVENT_SLAB_FREE] = { "kernel_free", SOURCE_KMEM, IS_MEMORY, SPACE_SLAB },
	[EVENT_PAGE_ALLOC] = { "kernel_alloc", SOURCE_KMEM, ALLOCATION, SPACE_PAGE },
	[EVENT_PAGE_FREE] = { "kernel_free", SOURCE_KMEM, IS_MEMORY | HAS_SIZE, SPACE_PAGE },
	[EVENT_CPU_SAMPLE] = { "cpu_sample", SOURCE_CPU, HAS_STACK, SPACE_COUNT },
	[EVENT_COUNTERS] = { "counter_snapshot", SOURCE_COUNTERS, 0, SPACE_COUNT },
	[EVENT_RSS] = { "rss", SOURCE_ALL, 0, SPACE_COUNT },
	[EVENT_FORK] = { "fork", SOURCE_ALL, IS_LIFECYCLE, SPACE_COUNT },
	[EVENT_EXEC] = { "exec", SOURCE_ALL, IS_LIFECYCLE, SPACE_COUNT },
	[EVENT_EXIT] = { "exit", SOURCE_ALL, IS_LIFECYCLE, SPACE_COUNT },
	[EVENT_LOSS] = { "loss", SOURCE_ALL, IS_INCIDENT, SPACE_COUNT },
	[EVENT_GAP] = { "loss", SOURCE_ALL, IS_INCIDENT, SPACE_COUNT },
	[EVENT_NOTE] = { NULL, SOURCE_ALL, IS_INCIDENT, SPACE_COUNT },
	[EVENT_REGION] = { NULL, SOURCE_HEAP, 0, SPACE_COUNT },
	[EVENT_SCAN] = { NULL, SOURCE_HEAP, 0, SPACE_COUNT },
	[EVENT_WAIT] = { "wait", SOURCE_OFF_CPU, IS_WAIT | HAS_STACK, SPACE_COUNT },
	[EVENT_WAITING] = { NULL, SOURCE_OFF_CPU, IS_WAIT | HAS_STACK, SPACE_COUNT },
};

static const struct space_row {
	const char *name;
	const char *noun; /* for one of its blocks */
	enum source source;
	enum event_kind allocation;
	enum event_kind free;
	bool has_ranges; /* its blocks can be freed in part */
	bool is_sampled; /* the header's sample interval applies to it */
} spaces[SPACE_COUNT] = {
	[SPACE_HEAP] = { "heap", "block", SOURCE_HEAP, EVENT_ALLOC, EVENT_FREE, false, true },
	[SPACE_MMAP] = { "mmap", "mapping", SOURCE_HEAP, EVENT_MAP, EVENT_UNMAP, true, false },
	[SPACE_SLAB] = { "slab", "slab object", SOURCE_KMEM, EVENT_SLAB_ALLOC, EVENT_SLAB_FREE,
			 false, true },
	[SPACE_PAGE] = { "page", "page block", SOURCE_KMEM, EVENT_PAGE_ALLOC, EVENT_PAGE_FREE, true,
			 true },
};

static inline bool event_has(const struct event *event, enum event_trait trait)
{
	return event_kinds[event->kind].traits & trait;
}

/* The kinds that have any of these traits. */
static inline kind_set kinds_with(unsigned traits)
{
	kind_set kinds = 0;
	for (unsigned kind = 0; kind < EVENT_KIND_COUNT; kind++)
		kinds |= event_kinds[kind].traits & traits ? KIND(kind) : 0;
	return kinds;
}

static inline bool event_is_memory(const struct event *event)
{
	return event_has(event, IS_MEMORY);
}

static inline bool event_allocates(const struct event *event)
{
	return event_has(event, ALLOCATES);
}

/* Whether it accounts for some of its thread's time. */
static inline bool event_is_sample_or_wait(const struct event *event)
{
	return event->kind == EVENT_CPU_SAMPLE || event->kind == EVENT_WAIT;
}

/* Whether it says that events went unseen, be their number known or not. */
static inline bool event_is_loss(const struct event *event)
{
	return event->kind == EVENT_LOSS || event->kind == EVENT_GAP;
}

static inline uint64_t wait_end(const struct event *event)
{
	return event->wait.from + event->wait.length;
}

/* The off-CPU time that it accounts for. */
static inline uint64_t wait_time(const struct event *event)
{
	return event->wait.weight ?: event->wait.length;
}

static inline enum space event_space(const struct event *event)
{
	return event_kinds[event->kind].space;
}

static inline enum source space_source(enum space space)
{
	return spaces[space].source;
}

/* Any task can free a kernel block, so what the kernel's spaces lose concerns every process. */
static inline bool event_concerns_all(const struct event *event)
{
	return event_has(event, IS_INCIDENT) && (!event->thread || event->sources == SOURCE_KMEM);
}
