#include "format/live/range_table.h"

#include <search.h>

static uint64_t end_of(const struct range *range)
{
	return range->block.address + range->block.size;
}

/* Stored ranges are disjoint, so "overlaps" can stand for "equals" in the tree. */
static int compare_ranges(const void *left_range, const void *right_range)
{
	const struct range *left = left_range;
	const struct range *right = right_range;
	return (left->block.address >= end_of(right)) - (end_of(left) <= right->block.address);
}

void range_table_deinit(struct range_table *table)
{
	tdestroy(table->root, free);
	*table = (struct range_table){ 0 };
}

static struct error *insert(struct range_table *table, struct range range)
{
	struct range *stored AUTO_FREE = NULL;
	TRY_ALLOCATE(stored, 1);
	*stored = range;
	struct range **node = tsearch(stored, &table->root, compare_ranges);
	TRY_MEMORY(node);
	if (*node != stored)
		return error_create("a range overlaps another");
	stored = NULL;
	table->count++;
	return NULL;
}

struct error *range_table_add(struct range_table *table, const struct block *block)
{
	if (block->address + block->size <= block->address)
		return error_create("a range is empty or wraps around");
	return insert(table, (struct range){ *block, block->size });
}

struct range *range_table_find(const struct range_table *table, uint64_t address, uint64_t size)
{
	struct range span = { .block.address = address,
			      .block.size = MIN(size, UINT64_MAX - address) };
	struct range *lowest = NULL;
	/* The tree gives any overlapping range, so the search goes on below each one. */
	for (struct range **node;
	     span.block.size && (node = tfind(&span, &table->root, compare_ranges));) {
		lowest = *node;
		span.block.size = MAX(lowest->block.address, address) - address;
	}
	return lowest;
}

struct error *range_table_cut(struct range_table *table, struct range *range, uint64_t head,
			      uint64_t tail)
{
	struct range upper = *range;
	upper.block.address = end_of(range) - tail;
	upper.block.size = tail;
	if (head) {
		range->block.size = head;
		return tail ? insert(table, upper) : NULL;
	}
	if (tail) {
		*range = upper;
		return NULL;
	}
	tdelete(range, &table->root, compare_ranges);
	free(range);
	table->count--;
	return NULL;
}

struct walk {
	struct error *(*visit)(void *, const struct range *);
	void *context;
	struct error *error;
};

static void visit_node(const void *node, VISIT order, void *context)
{
	struct walk *walk = context;
	if (!walk->error && (order == postorder || order == leaf))
		walk->error = walk->visit(walk->context, *(const struct range *const *)node);
}

struct error *range_table_visit(const struct range_table *table,
				struct error *(*visit)(void *, const struct range *), void *context)
{
	struct walk walk = { visit, context, NULL };
	twalk_r(table->root, visit_node, &walk);
	return walk.error;
}
