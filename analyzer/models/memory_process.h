/* What the memory model knows of each process. Only the model's own files include this. */
#pragma once

#include "analyzer/models/memory.h"
#include "analyzer/models/thread_stacks.h"
#include "common/noticeable.h"

/* Sums and differences of figures up to this fit into 63 bits, whatever a trace claims. */
#define MEMORY_LIMIT (UINT64_C(1) << 56)

/* A program that shuts down is shown as it was, without what it did in this time. */
#define LAST_MOMENTS SECOND

struct resident_region {
	uint64_t start; /* 0 for a sum of regions */
	uint64_t end;
	uint64_t resident;
	uint64_t proportional;
	enum region_kind kind;
	bool is_heap;
	uint64_t heap; /* the resident bytes that are the heap's */
	uint64_t large; /* the bytes of the large blocks in it */
};

typedef VECTOR(struct resident_region) region_vector;

/* What a stack accounts for in one process. */
struct stack_share {
	uint32_t part;
	uint32_t stack;
	/* Not part of the share's identity: */
	uint64_t bytes;
	uint64_t count;
	uint64_t size;
};

/* A process's memory at one moment. */
struct usage {
	bool is_known;
	bool is_divided; /* it rests on a reading, and not on RSS events alone */
	uint64_t time;
	uint64_t parts[PART_COUNT];
	/* Of the stacks, files and shared memory, and under PART_UNKNOWN of all that is private: */
	uint64_t proportional[PART_COUNT];
};

/* What the notes on a process's usage rest on. */
struct grounds {
	uint64_t threads; /* that run */
	uint64_t thread_stacks; /* the recorded mappings that pthread_create made */
	uint64_t unclaimed; /* anonymous memory in which neither a block nor a mapping is known */
	uint64_t ambiguous; /* what may belong to a mapping or to the rest of its region */
	uint64_t mixed; /* what may belong to the mappings of one site or of another */
	uint64_t drift; /* how far the RSS has moved since the reading */
};

/* The latest reading, with each region given to a class. */
struct reading {
	region_vector extents; /* by address */
	uint64_t anonymous; /* as RSS events count it */
	uint64_t heap;
	uint64_t live; /* the bytes of the live blocks that can be resident */
	struct grounds grounds;
	bool is_surveyed;
	struct usage usage; /* without the heap */
	struct intern_table mappings; /* of stack_share */
	struct map held; /* the resident bytes of each mapping, by its first address in a region */
};

/* A fall of the live heap, which may turn out to be a shutdown. */
struct fall {
	uint64_t live; /* at the last look */
	bool goes_on;
	uint64_t time; /* when it was last seen to fall */
	unsigned rises; /* the looks since then at which it had grown a little */
	/* The process's own, from before the fall: */
	struct usage usage;
	struct grounds grounds;
	struct intern_table mappings;
	struct intern_table pins;
};

struct memory_process {
	uint32_t image;
	bool has_past; /* it had memory before the recording saw it */
	bool predates; /* its change counts from a figure, and not from nothing */
	bool has_ended;
	bool is_walked; /* a scan has told what its past holds */

	region_vector arriving; /* the records of a reading that is not complete yet */
	bool is_arriving;
	uint64_t arriving_threads;
	bool is_put_off; /* those records are complete, but have come without the heap's blocks */
	struct event put_off_end;

	/* For each MiB of address space in which a block was seen, that block's address. */
	struct map marks;
	VECTOR(struct block)
	large_blocks; /* as of the last survey, which is a visit to all blocks */
	uint64_t survey_credit; /* in blocks */
	uint64_t surveyed_discrepancy;

	struct reading reading;
	/* With a past, the first reading's extents, and how much of their heap is explained: */
	region_vector old_regions;
	uint64_t old_known;

	/* The latest RSS event, if no reading has come since: */
	uint64_t rss;
	uint64_t rss_anonymous;
	uint64_t rss_time;
	uint64_t inherited; /* what a fork's first RSS event showed */

	struct usage usage;
	struct usage start; /* at the window's start */
	VECTOR(struct stack_share) start_mappings;
	struct intern_table pins; /* of stack_share */
	struct fall fall;
};

struct memory_model {
	struct playback *playback;
	struct heap *heap; /* NULL if the model has nothing to watch */
	bool wants_pins;
	bool has_attached_exit; /* in the window; one that is attached to later is its successor */
	struct thread_creators creators;
	VECTOR(struct memory_process *) processes; /* by image; NULL until there is news of one */
};

static inline uint64_t capped_sum(uint64_t one, uint64_t other)
{
	return MIN(MIN(one, MEMORY_LIMIT) + MIN(other, MEMORY_LIMIT), MEMORY_LIMIT);
}

/* NULL if the process has had no event that the heap model follows. */
static inline const struct heap_owner *process_heap(const struct memory_model *model,
						    const struct memory_process *process)
{
	return heap_find_owner(model->heap, process->image);
}

/* Its state and end time are the process's own. The process must have had a figure. */
static inline const struct live_owner *process_mappings(const struct memory_model *model,
							const struct memory_process *process)
{
	return rss_check_mappings(&model->heap->rss_check, process->image);
}

/* memory_blocks.c: where the heap's blocks lie. */
MUST_CHECK struct error *process_mark_block(struct memory_process *process, uint64_t address);
void process_unmark(struct memory_process *process, uint64_t address, uint64_t size);
MUST_CHECK struct error *process_survey(struct memory_process *process,
					const struct heap_owner *owner);

/* Sets each extent's `large`, and returns the live bytes less those that cannot be resident. */
uint64_t process_weigh_blocks(const struct memory_model *model, struct memory_process *process);

/* The extent that holds the address, or NULL. */
struct resident_region *regions_find(const region_vector *extents, uint64_t address);

/* memory_reading.c: makes the records that have arrived the process's reading. */
MUST_CHECK struct error *process_take_reading(const struct memory_model *model,
					      struct memory_process *process,
					      const struct event *end);

/* memory_pins.c: charges the heap's free spans to the blocks that are live now. */
MUST_CHECK struct error *process_find_pins(const struct memory_model *model,
					   struct memory_process *process);

/* memory_scan.c: call it once, when the usage is final. */
void process_apply_scan(const struct memory_model *model, struct memory_process *process);

/* memory_shutdown.c: call the first before the usage changes, and the second at an exit. */
MUST_CHECK struct error *process_watch_fall(const struct memory_model *model,
					    struct memory_process *process, uint64_t time);
MUST_CHECK struct error *process_undo_shutdown(const struct memory_model *model,
					       struct memory_process *process, uint64_t time);

/* Adds a share to a table of them. */
static inline MUST_CHECK struct error *shares_add(struct intern_table *shares,
						  struct stack_share added)
{
	uint32_t id;
	TRY(intern_table_add(shares, &(struct stack_share){ added.part, .stack = added.stack },
			     &id));
	struct stack_share *share = intern_table_row(shares, id);
	share->bytes = capped_sum(share->bytes, added.bytes);
	share->size = capped_sum(share->size, added.size);
	share->count += added.count;
	return NULL;
}

static inline void shares_reset(struct intern_table *shares)
{
	intern_table_deinit(shares);
	INTERN_TABLE_INIT(shares, struct stack_share, bytes);
}

/* memory_summary.c: which processes count at the window's two ends. */
struct closing_span {
	bool goes_on; /* the eldest process still runs, so only those that run count */
	uint64_t from; /* else also those that ended at this time or later */
};

struct closing_span memory_closing_span(const struct memory_model *model);
bool process_counts_at_start(const struct memory_model *model,
			     const struct memory_process *process);
bool process_counts_at_end(const struct memory_model *model, const struct memory_process *process,
			   struct closing_span span);
