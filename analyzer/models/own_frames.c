#include "analyzer/models/own_frames.h"

#include <string.h>

#include "analyzer/models/patterns.h"
#include "analyzer/symbols/library_names.h"

enum kind {
	KIND_OPEN,
	KIND_OWN,
	KIND_HELPER, /* it has no name or is inlined, so it may belong to a wrapper that calls it */
	KIND_STANDARD,
	KIND_WRAPPER,
	KIND_LIBC_ENTRY, /* all that it calls is libc's, even in a static program */
};

enum {
	/* A wrapper calls the allocator within so many bytes of its start. */
	LONGEST_RELAY = 128,
	DEEPEST_RELAY = 3,
	DEEPEST_HELPER = 4,
	DEEPEST_IN_LIBC = 8,
};

struct relay {
	uint32_t frame;
	/* Not part of its identity: */
	uint32_t first_caller;
	double first_size;
};

/* A wrapper passes on the size that it is given, so that differs with its caller. */
static struct error *note_relays(struct own_frames *own, struct intern_table *seen,
				 const struct heap_site *site)
{
	const struct catalog *catalog = own->symbols->catalog;
	const struct amount *amount = site->allocated.blocks > 0 ? &site->allocated : &site->leaked;
	if (amount->blocks <= 0)
		return NULL;
	double size = (double)amount->bytes / amount->blocks;
	const struct stack *stack = catalog_stack(catalog, site->stack);
	for (int depth = 0; depth < DEEPEST_RELAY && stack->depth > 1; depth++) {
		const struct stack *caller = catalog_stack(catalog, stack->parent);
		const struct frame *frame = catalog_frame(catalog, stack->frame);
		if (!frame->name && frame->offset && frame->offset <= LONGEST_RELAY) {
			uint32_t id;
			TRY(intern_table_add(
				seen, &(struct relay){ stack->frame, caller->frame, size }, &id));
			const struct relay *relay = intern_table_row(seen, id);
			if (relay->first_caller != caller->frame &&
			    fabs(size - relay->first_size) > fmax(size, relay->first_size) / 8)
				TRY(map_set(&own->relays, stack->frame, 0));
		}
		stack = caller;
	}
	return NULL;
}

struct error *own_frames_init(struct own_frames *own, const struct heap *heap,
			      const text_list *wrappers)
{
	*own = (struct own_frames){ &heap->playback->symbols, .wrappers = wrappers };
	struct intern_table seen CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&seen, struct relay, first_caller);
	for (uint32_t id = 0; id < heap->sites.count; id++)
		TRY(note_relays(own, &seen, heap_site(heap, id)));
	return VECTOR_EXTEND(&own->kinds, own->symbols->places.count);
}

void own_frames_deinit(struct own_frames *own)
{
	map_deinit(&own->relays);
	vector_deinit(&own->kinds);
}

static enum kind judge_place(const struct own_frames *own, const struct place *place)
{
	const struct function *function = symbols_function(own->symbols, place->function);
	const char *file = symbols_string(own->symbols, place->file);
	VECTOR_FOR_EACH(pattern, own->wrappers) {
		if (pattern_matches(*pattern, function->name) || pattern_matches(*pattern, file) ||
		    pattern_matches(*pattern, function->module_path))
			return KIND_WRAPPER;
	}
	if (is_runtime_module(function->module_name) || is_standard_file(file))
		return KIND_STANDARD;
	if (!function->symbol[0])
		return map_find(&own->relays, place->frame) ? KIND_STANDARD : KIND_HELPER;
	if (is_libc_entry(function->name))
		return KIND_LIBC_ENTRY;
	if (is_standard_function(function->name))
		return KIND_STANDARD;
	if (is_wrapper_name(function->name))
		return KIND_WRAPPER;
	return place->inlined ? KIND_HELPER : KIND_OWN;
}

static enum kind kind_of(const struct own_frames *own, const struct call *node)
{
	uint8_t *kind = &own->kinds.items[node->place];
	if (*kind == KIND_OPEN)
		*kind = judge_place(own, symbols_place(own->symbols, node->place));
	return *kind;
}

/* Whether a frame that looks like the program's only serves a wrapper or libc further out. */
static bool is_within_library(const struct own_frames *own, uint32_t call)
{
	uint32_t module = call_function(own->symbols, symbols_call(own->symbols, call))->module;
	bool may_be_helper = true;
	int depth = 0;
	CALL_FOR_EACH(node, own->symbols, call) {
		enum kind kind = kind_of(own, node);
		if (call_function(own->symbols, node)->module != module || depth > DEEPEST_IN_LIBC)
			return false;
		if (kind == KIND_LIBC_ENTRY || (kind == KIND_WRAPPER && may_be_helper))
			return true;
		may_be_helper &= kind != KIND_OWN && ++depth <= DEEPEST_HELPER;
		depth += kind == KIND_OWN;
	}
	return false;
}

static uint32_t find_own(const struct own_frames *own, uint32_t call)
{
	for (; call > CALL_CUT; call = symbols_call(own->symbols, call)->parent) {
		enum kind kind = kind_of(own, symbols_call(own->symbols, call));
		if ((kind == KIND_OWN || kind == KIND_HELPER) && !is_within_library(own, call))
			break;
	}
	/* The program's entry point is the C library's code too. */
	const struct call *node = symbols_call(own->symbols, call);
	return node->depth > 1 || (node->depth &&
				   strcmp(call_function(own->symbols, node)->symbol, "_start") != 0)
		       ? call
		       : CALL_EMPTY;
}

uint32_t own_frames_first(const struct own_frames *own, uint32_t call)
{
	return find_own(own, call) ?: call;
}

uint32_t own_frames_caller(const struct own_frames *own, uint32_t call)
{
	return call > CALL_CUT ? find_own(own, symbols_call(own->symbols, call)->parent)
			       : CALL_EMPTY;
}
