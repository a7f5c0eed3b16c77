#include "recorder/sources/scan/roots.h"

#include "common/units.h"
#include "recorder/agent/protocol.h"
#include "recorder/sources/scan/threads.h"

/* Within glibc's malloc, a thread knows a block by the address of its chunk. */
enum { CHUNK_HEADER = 16 };

struct root_search {
	const struct subject *subject;
	struct pointers *pointers;
	struct graph *graph;
	VECTOR(struct thread_memory) threads;
	span_list taken; /* the set of what is no root, or belongs to an earlier kind of root */
	word_list finished_threads;
	uint64_t bytes_read;
};

static void root_search_deinit(struct root_search *search)
{
	vector_deinit(&search->threads);
	vector_deinit(&search->taken);
	vector_deinit(&search->finished_threads);
}

static struct error *list_rest(const struct root_search *search, span_list *rest)
{
	VECTOR_FOR_EACH(run, &search->subject->snapshot.runs)
		TRY(spans_add_outside(rest, *run, &search->taken));
	return NULL;
}

static struct error *find_agent_mappings(struct root_search *search, struct span span)
{
	struct snapshot_reader reader = { .snapshot = &search->subject->snapshot };
	for (uint64_t page = roundup(span.start, MACHINE_SMALLEST_PAGE); page < span.end;
	     page += MACHINE_SMALLEST_PAGE) {
		if (snapshot_word(&reader, page) != PRIVATE_SEAL + page)
			continue;
		uint64_t size = snapshot_word(&reader, page + offsetof(struct private_mark, size));
		TRY(VECTOR_PUSH(&search->taken, (struct span){ page, page + size }));
	}
	return NULL;
}

static struct error *leave_out_what_is_no_root(struct root_search *search)
{
	const struct subject *subject = search->subject;
	VECTOR_FOR_EACH(span, &search->pointers->blocks->allocator_memory)
		TRY(VECTOR_PUSH(&search->taken, *span));
	span_list rest CLEANUP(vector_deinit) = { 0 };
	TRY(list_rest(search, &rest));
	VECTOR_FOR_EACH(span, &rest) {
		TRY(find_agent_mappings(search, *span));
		TRY(threads_find_finished(subject, *span, &search->taken,
					  &search->finished_threads));
	}
	VECTOR_FOR_EACH(module, &subject->modules.list) {
		if (module->role == ROLE_AGENT)
			TRY(VECTOR_PUSH(&search->taken, module->span));
	}
	VECTOR_FOR_EACH(thread, &subject->threads) {
		struct thread_memory memory = thread_memory_find(subject, thread);
		TRY(VECTOR_PUSH(&search->threads, memory));
		if (memory.dead.start < memory.dead.end)
			TRY(VECTOR_PUSH(&search->taken, memory.dead));
	}
	spans_unite(&search->taken);
	return NULL;
}

/* A global is a whole variable where that has a symbol, and a stack is cut into frames. */
static struct root narrow(const struct subject *subject, struct root root, uint64_t address)
{
	if (root.kind == ROOT_GLOBAL) {
		const struct scan_module *module = &subject->modules.list.items[root.owner];
		const struct elf_symbol *symbol = elf_symbol_at(
			module->variables, module->variable_count, address - module->bias);
		root.address = symbol ? symbol->address + module->bias : address;
		root.symbol = symbol ? symbol->name : NULL;
	} else if (root.kind == ROOT_STACK && root.owner != NO_OWNER) {
		const struct subject_thread *thread = &subject->threads.items[root.owner];
		for (size_t frame = 0; !root.address && frame < thread->frame_ends.count; frame++) {
			if (address >= thread->stack_in_use &&
			    address < thread->frame_ends.items[frame])
				root.address = frame + 1;
		}
	}
	return root;
}

static struct error *add_edge(struct graph *graph, struct root root, uint32_t edge)
{
	if (edge == NO_EDGE)
		return NULL;
	const struct root *last = &graph->roots.items[graph->roots.count - 1];
	if (last->kind != root.kind || last->owner != root.owner || last->address != root.address)
		TRY(VECTOR_PUSH(&graph->roots, root));
	return VECTOR_PUSH(&graph->root_edges, (struct root_edge){ graph->roots.count - 1, edge });
}

static struct error *add_pointer(struct root_search *search, struct root root, uint32_t edge)
{
	TRY(add_edge(search->graph, root, edge));
	return add_edge(search->graph, root, pointers_second_edge(search->pointers, edge));
}

/* For each thread, jemalloc notes which whole GiB its latest blocks have lain in. */
static bool is_key_of_jemalloc(const struct root_search *search, struct root root, uint64_t word,
			       uint32_t edge)
{
	return root.kind == ROOT_THREAD_LOCAL && word % GIB == 0 && edge_is_interior(edge) &&
	       search->pointers->blocks->origins.items[edge_target(edge)] & ORIGIN_IS_FOREIGN;
}

static struct error *read_words(struct root_search *search, struct root root, struct span span)
{
	struct snapshot_reader reader = { .snapshot = &search->subject->snapshot };
	for (struct words words; snapshot_next(&reader, &span, &words);) {
		search->bytes_read += words.count * sizeof(uint64_t);
		for (size_t index = 0; index < words.count; index++) {
			uint32_t edge = pointers_edge(search->pointers, words.items[index]);
			uint64_t address = words.address + index * sizeof(uint64_t);
			if (edge != NO_EDGE &&
			    !is_key_of_jemalloc(search, root, words.items[index], edge))
				TRY(add_pointer(search, narrow(search->subject, root, address),
						edge));
		}
	}
	return NULL;
}

/* A block is never read as part of the memory around it. */
static struct error *read_span(struct root_search *search, struct root root, struct span span)
{
	const span_list *blocks = &search->pointers->blocks->spans;
	span_list parts CLEANUP(vector_deinit) = { 0 };
	TRY(spans_add_outside(&parts, span, &search->taken));
	VECTOR_FOR_EACH(part, &parts) {
		for (size_t index = spans_search(blocks, part->start);
		     index < blocks->count && blocks->items[index].start < part->end; index++) {
			TRY(read_words(search, root,
				       (struct span){ part->start, blocks->items[index].start }));
			part->start = blocks->items[index].end;
		}
		TRY(read_words(search, root, *part));
	}
	return NULL;
}

static struct error *take_spans(struct root_search *search, const span_list *spans)
{
	VECTOR_FOR_EACH(span, spans)
		TRY(VECTOR_PUSH(&search->taken, *span));
	spans_unite(&search->taken);
	return NULL;
}

static struct error *read_globals(struct root_search *search)
{
	const struct scan_modules *modules = &search->subject->modules;
	span_list data CLEANUP(vector_deinit) = { 0 };
	for (uint32_t number = 0; number < modules->list.count; number++) {
		size_t first = data.count;
		TRY(scan_module_add_data(&modules->list.items[number], &data));
		for (size_t index = first; index < data.count; index++)
			TRY(read_span(search, (struct root){ .kind = ROOT_GLOBAL, .owner = number },
				      data.items[index]));
	}
	return take_spans(search, &data);
}

/* A descriptor points into the middle of its table, which is held no less for that. */
static struct error *read_thread_storage(struct root_search *search)
{
	const struct subject *subject = search->subject;
	span_list read CLEANUP(vector_deinit) = { 0 };
	for (uint32_t number = 0; number < search->threads.count; number++) {
		struct root root = { .kind = ROOT_THREAD_LOCAL, .owner = number };
		uint64_t table =
			thread_table_block(subject, subject->threads.items[number].pointer);
		TRY(add_edge(search->graph, root, pointers_edge(search->pointers, table)));
		TRY(read_span(search, root, search->threads.items[number].storage));
		TRY(VECTOR_PUSH(&read, search->threads.items[number].storage));
	}
	VECTOR_FOR_EACH(pointer, &search->finished_threads)
		TRY(add_edge(
			search->graph,
			(struct root){ .kind = ROOT_THREAD_LOCAL, .owner = NO_OWNER },
			pointers_edge(search->pointers, thread_table_block(subject, *pointer))));
	return take_spans(search, &read);
}

static struct error *read_mappings(struct root_search *search, const span_list *stacks)
{
	span_list rest CLEANUP(vector_deinit) = { 0 };
	span_list mappings CLEANUP(vector_deinit) = { 0 };
	TRY(list_rest(search, &rest));
	VECTOR_FOR_EACH(span, &rest)
		TRY(spans_add_outside(&mappings, *span, stacks));
	VECTOR_FOR_EACH(span, &mappings)
		TRY(read_span(search, (struct root){ .kind = ROOT_MAPPING, .owner = NO_OWNER },
			      *span));
	return NULL;
}

static struct error *read_registers(struct root_search *search, uint32_t number)
{
	const struct subject_thread *thread = &search->subject->threads.items[number];
	struct root root = { .kind = ROOT_REGISTERS, .owner = number };
	/* A coroutine's stack may be a block, which the stack pointer holds from within. */
	uint32_t stack = pointers_edge(search->pointers, thread->stack_in_use);
	if (stack != NO_EDGE)
		TRY(add_edge(search->graph, root, edge_target(stack) * 2));
	VECTOR_FOR_EACH(word, &thread->registers) {
		TRY(add_pointer(search, root, pointers_edge(search->pointers, *word)));
		uint32_t chunk = pointers_edge(search->pointers, *word + CHUNK_HEADER);
		if (!thread->is_leaving && !edge_is_interior(chunk))
			TRY(add_edge(search->graph, root, chunk | 1));
	}
	return NULL;
}

struct error *roots_find(const struct subject *subject, struct pointers *pointers,
			 struct graph *graph, uint64_t *mapping_bytes)
{
	struct root_search search CLEANUP(root_search_deinit) = { subject, pointers,
								  .graph = graph };
	TRY(VECTOR_PUSH(&graph->roots, (struct root){ .kind = ROOT_LOST, .owner = NO_OWNER }));
	TRY(leave_out_what_is_no_root(&search));
	TRY(read_globals(&search));
	TRY(read_thread_storage(&search));

	span_list stacks CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(memory, &search.threads)
		TRY(VECTOR_PUSH(&stacks, memory->stack));
	spans_unite(&stacks);
	search.bytes_read = 0;
	TRY(read_mappings(&search, &stacks));
	*mapping_bytes = search.bytes_read;

	for (uint32_t number = 0; number < search.threads.count; number++)
		TRY(read_span(&search, (struct root){ .kind = ROOT_STACK, .owner = number },
			      search.threads.items[number].stack));
	for (uint32_t number = 0; number < search.threads.count; number++)
		TRY(read_registers(&search, number));
	VECTOR_FOR_EACH(word, &subject->kernel_words)
		TRY(add_edge(graph, (struct root){ .kind = ROOT_KERNEL, .owner = NO_OWNER },
			     pointers_edge(pointers, *word)));
	return NULL;
}
