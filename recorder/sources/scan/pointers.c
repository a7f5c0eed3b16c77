#include "recorder/sources/scan/pointers.h"

#include "recorder/sources/scan/machine.h"

enum { WORD = sizeof(uint64_t), WIDEST_ALIGNMENT = 64 };

struct error *pointers_init(struct pointers *pointers, const struct scanned_blocks *blocks,
			    struct types *types, const uint32_t *labels)
{
	*pointers = (struct pointers){ blocks, types, labels, pointer_address_bits(),
				       .reader.snapshot = &types->subject->snapshot };
	return block_index_init(&pointers->index, &blocks->spans);
}

void pointers_deinit(struct pointers *pointers)
{
	block_index_deinit(&pointers->index);
}

/* new[] puts the number of elements first, and programs such as SQLite the size that follows. */
static bool follows_count(struct pointers *pointers, struct span block)
{
	uint64_t count = snapshot_word(&pointers->reader, block.start);
	uint64_t rest = block.end - block.start - WORD;
	return count ? rest && rest % count == 0 : !rest;
}

/* The old std::string has its length, capacity and reference count before its characters. */
static bool follows_string_header(struct pointers *pointers, struct span block)
{
	uint64_t capacity = snapshot_word(&pointers->reader, block.start + WORD);
	return capacity + 3 * WORD + 1 == block.end - block.start &&
	       snapshot_word(&pointers->reader, block.start) <= capacity;
}

/* A pointer to a later base class is at a vtable that tells how far into the object it lies. */
static bool is_base_class(struct pointers *pointers, uint64_t address, uint64_t offset)
{
	struct vtable vtable;
	error_destroy(
		types_find(pointers->types, snapshot_word(&pointers->reader, address), &vtable));
	return vtable.type && vtable.offset == offset;
}

/* The count of an array's elements is padded to their alignment. */
static bool may_be_empty_array(struct pointers *pointers, uint32_t block, uint64_t widest)
{
	struct span span = pointers->blocks->spans.items[block];
	uint64_t size = span.end - span.start;
	return size >= WORD && size <= widest && !(size & (size - 1)) && span.end % WORD == 0 &&
	       pointers->blocks->origins.items[block] & ORIGIN_IS_BY_NEW &&
	       !snapshot_word(&pointers->reader, span.end - WORD);
}

/* Wider blocks that end with a zero are too common: any neighbour would hide their loss. */
uint32_t pointers_judge_end(struct pointers *pointers, uint32_t block)
{
	const struct span *spans = pointers->blocks->spans.items;
	return spans[block].end == spans[block + 1].start &&
			       may_be_empty_array(pointers, block, WORD)
		       ? block * 2 + 1
		       : NO_EDGE;
}

uint32_t pointers_judge_interior(struct pointers *pointers, uint32_t block, uint64_t word)
{
	struct span span = pointers->blocks->spans.items[block];
	uint64_t offset = word - span.start;
	if ((word | span.start) % WORD == 0 &&
	    ((offset == WORD && follows_count(pointers, span)) ||
	     (offset == 3 * WORD && follows_string_header(pointers, span)) ||
	     (label_type(pointers->labels[block]) && word < span.end &&
	      is_base_class(pointers, word, offset))))
		return block * 2;
	return word < span.end || may_be_empty_array(pointers, block, WIDEST_ALIGNMENT)
		       ? block * 2 + 1
		       : NO_EDGE;
}

static struct error *link_words(struct pointers *pointers, struct graph *graph, uint32_t block,
				struct words words)
{
	uint32_t previous = NO_EDGE;
	for (size_t index = 0; index < words.count; index++) {
		uint32_t edge = pointers_edge(pointers, words.items[index]);
		if (edge == NO_EDGE || edge == previous)
			continue;
		uint32_t second = pointers_second_edge(pointers, edge);
		if (edge_target(edge) != block)
			TRY(VECTOR_PUSH(&graph->edges, edge));
		if (UNLIKELY(second != NO_EDGE) && edge_target(second) != block)
			TRY(VECTOR_PUSH(&graph->edges, second));
		previous = edge;
	}
	return NULL;
}

struct error *pointers_link_blocks(struct pointers *pointers, struct graph *graph)
{
	const struct scanned_blocks *blocks = pointers->blocks;
	struct snapshot_reader reader = { .snapshot = pointers->reader.snapshot };
	graph->block_count = blocks->spans.count;
	TRY_ALLOCATE(graph->first_edges, graph->block_count + 1);
	TRY(VECTOR_RESERVE(&graph->edges, graph->block_count + 1));
	for (uint32_t block = 0; block < graph->block_count; block++) {
		struct span rest = blocks->spans.items[block];
		rest.end += scanned_blocks_slack(blocks, block);
		for (struct words words; snapshot_next(&reader, &rest, &words);)
			TRY(link_words(pointers, graph, block, words));
		if (graph->edges.count > UINT32_MAX)
			return error_create("its heap has more pointers than a scan can hold");
		graph->first_edges[block + 1] = graph->edges.count;
	}
	return NULL;
}
