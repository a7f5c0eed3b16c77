#include "analyzer/models/relays.h"

enum {
	/* A wrapper calls the allocator within so many bytes of its start. */
	LONGEST_RELAY = 128,
	DEEPEST_RELAY = 3,
};

/* What is known of a function's calls. They are frames, or places if it is inlined. */
struct suspect {
	enum { NAMELESS, NAMED, INLINED } form;
	uint32_t module;
	uint32_t function; /* its name; without one, each frame stands alone */
	/* Not part of its identity: */
	uint32_t call;
	uint32_t caller;
	double size;
	bool is_short;
	bool sizes_differ;
	bool has_other_call; /* as a constructor has, for the parts of its object */
};

static struct error *note(struct intern_table *suspects, struct suspect seen)
{
	uint32_t id;
	TRY(intern_table_add_under(suspects, seen.function, &seen, &id));
	struct suspect *first = intern_table_row(suspects, id);
	first->has_other_call |= seen.call != first->call;
	first->sizes_differ |= seen.caller != first->caller &&
			       fabs(seen.size - first->size) > fmax(seen.size, first->size) / 8;
	return NULL;
}

static struct error *note_frames(struct intern_table *suspects, const struct catalog *catalog,
				 uint32_t stack_id, double size)
{
	const struct stack *stack = catalog_stack(catalog, stack_id);
	for (int depth = 0; depth < DEEPEST_RELAY && stack->depth > 1; depth++) {
		const struct stack *caller = catalog_stack(catalog, stack->parent);
		const struct frame *frame = catalog_frame(catalog, stack->frame);
		TRY(note(suspects,
			 (struct suspect){
				 .form = frame->name ? NAMED : NAMELESS,
				 .module = frame->module,
				 .function = frame->name ?: stack->frame,
				 .call = stack->frame,
				 .caller = caller->frame,
				 .size = size,
				 .is_short = frame->offset && frame->offset <= LONGEST_RELAY,
			 }));
		stack = caller;
	}
	return NULL;
}

static struct error *note_inlined(struct intern_table *suspects, const struct symbols *symbols,
				  uint32_t call, double size)
{
	int depth = 0;
	CALL_FOR_EACH(node, symbols, call) {
		if (depth++ == DEEPEST_RELAY)
			break;
		const struct place *place = symbols_place(symbols, node->place);
		if (place->inlined)
			TRY(note(suspects,
				 (struct suspect){
					 .form = INLINED,
					 .function = place->function,
					 .call = node->place,
					 .caller = symbols_call(symbols, node->parent)->place,
					 .size = size,
					 .is_short = true,
				 }));
	}
	return NULL;
}

struct error *relays_init(struct relays *relays, const struct heap *heap)
{
	*relays = (struct relays){ 0 };
	const struct symbols *symbols = &heap->playback->symbols;
	struct intern_table suspects CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&suspects, struct suspect, call);
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		const struct heap_site *site = heap_site(heap, id);
		struct amount amount = site->allocated.blocks > 0 ? site->allocated : site->leaked;
		if (amount.blocks <= 0)
			continue;
		double size = (double)amount.bytes / amount.blocks;
		TRY(note_frames(&suspects, symbols->catalog, site->stack, size));
		if (site->stack < symbols->stacks.count)
			TRY(note_inlined(&suspects, symbols, symbols_call_of(symbols, site->stack),
					 size));
	}
	for (uint32_t id = 0; id < suspects.count; id++) {
		const struct suspect *suspect = intern_table_row(&suspects, id);
		if (suspect->is_short && suspect->sizes_differ && !suspect->has_other_call)
			TRY(map_set(suspect->form == INLINED ? &relays->inlined_places
							     : &relays->frames,
				    suspect->call, 0));
	}
	return NULL;
}

void relays_deinit(struct relays *relays)
{
	map_deinit(&relays->frames);
	map_deinit(&relays->inlined_places);
}

bool relays_have(const struct relays *relays, const struct symbols *symbols, uint32_t place_id)
{
	const struct place *place = symbols_place(symbols, place_id);
	return place->inlined ? map_find(&relays->inlined_places, place_id)
			      : map_find(&relays->frames, place->frame);
}
