/*
 * What the event encoder and decoder have in common: the columns, and the predictions that make
 * them small. The decoder repeats every update of the encoder. Each chunk starts afresh.
 */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include "format/event.h"

/* These numbers are part of the format. */
enum event_column {
	COLUMN_OPERATION = 0, /* a byte for each event; the other columns hold varints */
	COLUMN_TIME = 1,
	COLUMN_THREAD = 2,
	COLUMN_STACK = 3,
	COLUMN_SIZE = 4,
	COLUMN_REUSE = 5, /* which freed address an allocation got */
	COLUMN_NEW_ADDRESS = 6,
	COLUMN_FREED = 7, /* which allocation of this chunk a free belongs to */
	COLUMN_OLD_ADDRESS = 8,
	COLUMN_LABEL = 9,
	COLUMN_PERIOD = 10,
	COLUMN_CPU = 11,
	COLUMN_READINGS = 12,
	COLUMN_DETAILS = 13, /* the fields of rare events */
	COLUMN_REPLACED = 14, /* only in a checkpoint */
	COLUMN_MARKS = 15, /* the calls and links that the model does not predict */
	COLUMN_RSS_PARTS = 16,
	COLUMN_REGIONS = 17,
	COLUMN_SCANS = 18,
	COLUMN_WAITS = 19,
	COLUMN_WAIT_TIMES = 20,
	EVENT_COLUMN_COUNT,
};

/* A mark's code is a heap_call times LINK_LIMIT, plus how the address that it replaces is coded. */
enum link_code {
	LINK_NONE,
	LINK_RELEASED, /* the one that a realloc of this group of threads freed last */
	LINK_DISTANCE, /* its distance from the block's own address follows */
	LINK_LIMIT = 4,
};

enum {
	OPERATION_KIND_MASK = 0x1f,
	OPERATION_FLAGS_SHIFT = 5,
	OPERATION_FLAGS_MASK = EVENT_LATE | EVENT_UNCERTAIN,
	OPERATION_NEW_THREAD = 0x80,

	/* A free of one of the latest allocations is coded by its distance back. */
	FREED_NEAR = 32,

	SIZE_SLOTS = 1 << 14,
	THREAD_GROUPS = 16,
	SIZE_CLASSES = 128,
	UNKNOWN_SIZE_CLASS = SIZE_CLASSES - 1,
	RECENT_DEPTH = 32,
};

static_assert(EVENT_KIND_LIMIT == OPERATION_KIND_MASK + 1, "any decoded kind has a row of traits");
static_assert(OPERATION_FLAGS_MASK << OPERATION_FLAGS_SHIFT == 0x60,
	      "the format has two flag bits");
static_assert(COUNTERS_MAX == 16, "`present` has a bit for each counter");
static_assert(COUNTERS_ENTRY == 0 && COUNTERS_EXIT == 1 && COUNTERS_TIMER == 2,
	      "phases are stored as these numbers");
static_assert((UINT8_MAX + 1) % RECENT_DEPTH == 0, "a ring's `top` may wrap around");

/* The addresses last freed in one size class, as a ring. Rank 0 is the latest. */
struct recent_frees {
	uint8_t top;
	uint8_t count;
};

struct event_model {
	uint64_t time; /* in units of the resolution */
	uint32_t thread; /* this and `highest_stack` are the segment's local ids */
	uint32_t highest_stack;
	uint32_t allocations;
	uint32_t far_freed; /* the allocation last freed from beyond FREED_NEAR */
	uint64_t new_address[SPACE_COUNT];
	uint64_t old_address[SPACE_COUNT];
	uint64_t run_end; /* of the latest SCAN_RUN */
	struct counter_reading readings[COUNTERS_MAX];
	uint64_t sizes[SIZE_SLOTS]; /* the last size for each stack */
	uint8_t calls[SIZE_SLOTS]; /* the last heap_call for each stack */
	bool has_calls;
	uint64_t released[THREAD_GROUPS]; /* the address of the last free with a mark */
	struct recent_frees recent[THREAD_GROUPS * SIZE_CLASSES];
	/* This is not cleared between chunks, since `recent` says which places are in use. */
	uint64_t recent_addresses[THREAD_GROUPS * SIZE_CLASSES][RECENT_DEPTH];
};

static inline void event_model_reset(struct event_model *model, uint64_t time)
{
	memset(model, 0, offsetof(struct event_model, recent_addresses));
	model->time = time;
}

/* Most stacks of a program use the same call, so a chunk's first one is predicted for all. */
static inline void event_model_learn_call(struct event_model *model, uint32_t stack, uint8_t call)
{
	if (!model->has_calls)
		memset(model->calls, call, sizeof(model->calls));
	model->has_calls = true;
	model->calls[stack % SIZE_SLOTS] = call;
}

static inline uint64_t *released_address(struct event_model *model)
{
	return &model->released[model->thread % THREAD_GROUPS];
}

/* Classes follow glibc's 16-byte bins up to 1,032 bytes; above, each power of two is one. */
static inline unsigned size_class(uint64_t size)
{
	if (size <= 24)
		return 0;
	return size <= 1032 ? (size - 9) / 16 : 117 - (unsigned)__builtin_clzll(size);
}

static inline unsigned recent_list(const struct event_model *model, unsigned class)
{
	return model->thread % THREAD_GROUPS * SIZE_CLASSES + class;
}

static inline uint64_t *recent_at(struct event_model *model, unsigned list, unsigned rank)
{
	return &model->recent_addresses[list][(model->recent[list].top - rank) % RECENT_DEPTH];
}

static inline void recent_push(struct event_model *model, unsigned list, uint64_t address)
{
	struct recent_frees *recent = &model->recent[list];
	recent->top++;
	recent->count += recent->count < RECENT_DEPTH;
	*recent_at(model, list, 0) = address;
}

static inline uint64_t recent_remove(struct event_model *model, unsigned list, unsigned rank)
{
	uint64_t address = *recent_at(model, list, rank);
	for (; rank; rank--)
		*recent_at(model, list, rank) = *recent_at(model, list, rank - 1);
	model->recent[list].top--;
	model->recent[list].count--;
	return address;
}
