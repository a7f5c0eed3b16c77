#include "analyzer/symbols/symbols.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "analyzer/symbols/python_paths.h"
#include "common/string_printf.h"
struct error *symbols_init(struct symbols *symbols, struct catalog *catalog,
			   const struct trace_header *header, struct debuginfo_options lookup)
{
	*symbols = (struct symbols){ .catalog = catalog };
	INTERN_TABLE_INIT(&symbols->functions, struct function, name);
	INTERN_TABLE_INIT(&symbols->places, struct place, frame);
	INTERN_TABLE_INIT(&symbols->calls, struct call, cut);

	lookup.warnings = &symbols->warnings;
	TRY(debuginfo_create(catalog, header, &lookup, &symbols->debuginfo));

	/*
	 * The two roots get a place id that no real call has, so that nothing else interns to them.
	 */
	static_assert(CALL_EMPTY == 0 && CALL_CUT == 1, "the roots are the first rows added");
	struct call empty = { .parent = CALL_EMPTY, .place = UINT32_MAX };
	struct call cut = { .parent = CALL_CUT, .place = UINT32_MAX, .cut = true };
	uint32_t id;
	TRY(intern_table_add(&symbols->calls, &empty, &id));
	return intern_table_add(&symbols->calls, &cut, &id);
}

void symbols_deinit(struct symbols *symbols)
{
	debuginfo_destroy(symbols->debuginfo);
	warnings_deinit(&symbols->warnings);
	intern_table_deinit(&symbols->functions);
	intern_table_deinit(&symbols->places);
	intern_table_deinit(&symbols->calls);
	vector_deinit(&symbols->stacks);
	vector_deinit(&symbols->frames);
	vector_deinit(&symbols->frame_places);
	vector_deinit(&symbols->pending_stacks);
	vector_deinit(&symbols->pending_frames);
	demangler_deinit(&symbols->demangler);
	buffer_deinit(&symbols->scratch);
}

const char *module_short_name(const struct catalog *catalog, const struct module *module)
{
	const char *path = catalog_string(catalog, module->path);
	const char *name = module->kind == MODULE_PYTHON ? python_short_path(path) : basename(path);
	if (*name)
		return name;
	if (module_in_kernel(module))
		return "[kernel]";
	return module->kind == MODULE_VDSO ? "[vdso]" : "[unknown]";
}

struct error *symbols_request(struct symbols *symbols, uint32_t stack)
{
	const struct catalog *catalog = symbols->catalog;
	TRY(VECTOR_EXTEND(&symbols->stacks, catalog_count(catalog, TABLE_STACKS)));
	TRY(VECTOR_EXTEND(&symbols->frames, catalog_count(catalog, TABLE_FRAMES)));
	for (; stack > STACK_CUT && !symbols->stacks.items[stack].requested;
	     stack = catalog_stack(catalog, stack)->parent) {
		symbols->stacks.items[stack].requested = true;
		TRY(VECTOR_PUSH(&symbols->pending_stacks, stack));
		uint32_t frame = catalog_stack(catalog, stack)->frame;
		if (!symbols->frames.items[frame].requested)
			TRY(VECTOR_PUSH(&symbols->pending_frames, frame));
		symbols->frames.items[frame].requested = true;
	}
	return NULL;
}

static struct error *readable_name(struct symbols *symbols, const struct frame *frame,
				   uint32_t symbol, uint32_t *name)
{
	struct catalog *catalog = symbols->catalog;
	struct buffer *text = &symbols->scratch;
	if (!symbol) {
		text->size = 0;
		buffer_printf(text, "%s+0x%" PRIx64,
			      module_short_name(catalog, catalog_module(catalog, frame->module)),
			      frame->address - frame->offset);
		TRY(buffer_check(text));
		return catalog_add_string(catalog, (const char *)text->bytes, name);
	}
	return demangler_name(&symbols->demangler, catalog, symbol, name);
}

static struct error *name_with_file(struct symbols *symbols, struct function *function)
{
	char *name AUTO_FREE = string_printf("%s (%s)", function->name, function->module_name);
	TRY_MEMORY(name);
	uint32_t id;
	TRY(catalog_add_string(symbols->catalog, name, &id));
	function->distinct_name = symbols_string(symbols, id);
	return NULL;
}

static struct error *add_place(struct symbols *symbols, uint32_t frame_id,
			       const struct location *location)
{
	const struct catalog *catalog = symbols->catalog;
	const struct frame *frame = catalog_frame(catalog, frame_id);
	const struct module *module = catalog_module(catalog, frame->module);
	uint32_t symbol = location->function
				  ?: location->inlined_into ? 0
							    : frame_latest_name(frame);
	struct function function = {
		.module = frame->module,
		.symbol = catalog_string(catalog, symbol),
		.module_path = catalog_string(catalog, module->path),
		.module_name = module_short_name(catalog, module),
		.kernel = module_in_kernel(module),
	};
	TRY(readable_name(symbols, frame, symbol, &function.name_id));
	function.distinct_name = function.name = catalog_string(catalog, function.name_id);
	if (module->kind == MODULE_PYTHON)
		TRY(name_with_file(symbols, &function));

	struct place place = {
		.address = location->line ? 0 : frame->address,
		.file = location->file,
		.line = location->line,
		.inlined = location->inlined_into != 0,
		.frame = frame_id,
	};
	uint32_t id;
	TRY(intern_table_add(&symbols->functions, &function, &place.function));
	TRY(intern_table_add(&symbols->places, &place, &id));
	return VECTOR_PUSH(&symbols->frame_places, id);
}

static struct error *expand_frame(struct symbols *symbols, uint32_t frame)
{
	uint32_t chain[INLINE_MAX_DEPTH];
	uint32_t count = 0;
	uint32_t location = catalog_frame(symbols->catalog, frame)->location;
	do {
		chain[count++] = location;
		location = catalog_location(symbols->catalog, location)->inlined_into;
	} while (location && count < INLINE_MAX_DEPTH);

	symbols->frames.items[frame].first = symbols->frame_places.count;
	symbols->frames.items[frame].count = count;
	while (count--)
		TRY(add_place(symbols, frame, catalog_location(symbols->catalog, chain[count])));
	return NULL;
}

/* The stack's frame is the callee, whose module lacks the unwind data. */
static struct error *warn_of_guess(struct symbols *symbols, const struct stack *stack)
{
	const struct catalog *catalog = symbols->catalog;
	if (stack->parent <= STACK_CUT ||
	    !catalog_frame(catalog, catalog_stack(catalog, stack->parent)->frame)->guessed)
		return NULL;
	uint32_t module = catalog_frame(catalog, stack->frame)->module;
	return warnings_add(&symbols->warnings, WARNING_REMARK,
			    "some code in %s has no unwind data, so its callers are guessed, and "
			    "may be wrong or missing",
			    module_short_name(catalog, catalog_module(catalog, module)));
}

static struct error *expand_stack(struct symbols *symbols, uint32_t id)
{
	const struct stack *stack = catalog_stack(symbols->catalog, id);
	const struct frame_state *frame = &symbols->frames.items[stack->frame];
	uint32_t innermost = symbols_call_of(symbols, stack->parent);
	bool is_guessed = catalog_frame(symbols->catalog, stack->frame)->guessed;
	for (uint32_t index = 0; index < frame->count; index++) {
		const struct call *caller = symbols_call(symbols, innermost);
		struct call call = { .parent = innermost,
				     .place = symbols->frame_places.items[frame->first + index],
				     .guessed = is_guessed && index == frame->count - 1,
				     .depth = caller->depth + 1,
				     .cut = stack->cut };
		call.has_guess = call.guessed || caller->has_guess;
		const struct function *function = call_function(symbols, &call);
		call.is_in_python =
			function_is_python(symbols, function) ||
			(caller->is_in_python && function_is_interpreter(symbols, function));
		/* What a stripped interpreter does for a line of Python counts for that line. */
		if (call.is_in_python && !call.guessed && call_is_bare(symbols, &call))
			continue;
		TRY(intern_table_add_under(&symbols->calls, call.parent, &call, &innermost));
	}
	symbols->stacks.items[id].call = innermost;
	return warn_of_guess(symbols, stack);
}

struct error *symbols_resolve(struct symbols *symbols)
{
	TRY(debuginfo_resolve(symbols->debuginfo, symbols->pending_frames.items,
			      symbols->pending_frames.count));
	VECTOR_FOR_EACH(frame, &symbols->pending_frames)
		TRY(expand_frame(symbols, *frame));
	symbols->pending_frames.count = 0;

	/* A stack's parent has a lower id, and so comes first. */
	TRY(id_list_sort(&symbols->pending_stacks));
	VECTOR_FOR_EACH(stack, &symbols->pending_stacks)
		TRY(expand_stack(symbols, *stack));
	vector_deinit(&symbols->pending_stacks);
	return NULL;
}
