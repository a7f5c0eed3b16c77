#include "analyzer/models/own_frames.h"

#include <string.h>

#include "analyzer/models/patterns.h"
#include "analyzer/models/python_frames.h"
#include "analyzer/symbols/library_names.h"
#include "analyzer/symbols/runtime_names.h"
#include "common/starts_with.h"

enum kind {
	KIND_OPEN,
	KIND_OWN,
	KIND_HELPER, /* it has no name or is inlined, so it may belong to a wrapper that calls it */
	KIND_STANDARD,
	KIND_WRAPPER,
	KIND_LIBC_ENTRY, /* all that it calls is libc's, even in a static program */
	KIND_LIBC_CALLER, /* what it calls may be the program's again */
};

enum { DEEPEST_HELPER = 4, DEEPEST_IN_LIBC = 64 };

struct error *own_frames_init_by_names(struct own_frames *own, const struct symbols *symbols,
				       const text_list *wrappers)
{
	*own = (struct own_frames){ symbols, .wrappers = wrappers };
	for (uint32_t id = 0; id < symbols->functions.count; id++) {
		const struct function *function = symbols_function(symbols, id);
		own->has_python |= function_is_python(symbols, function);
		own->has_static_libc |= function->symbol[0] &&
					!is_runtime_module(function->module_name) &&
					is_libc_entry(function->name);
	}
	script_frames_init(&own->scripts, own->symbols);
	TRY(VECTOR_EXTEND(&own->callers, symbols->calls.count));
	return VECTOR_EXTEND(&own->places, own->symbols->places.count);
}

struct error *own_frames_init(struct own_frames *own, const struct heap *heap,
			      const text_list *wrappers)
{
	TRY(own_frames_init_by_names(own, &heap->playback->symbols, wrappers));
	return relays_init(&own->relays, heap);
}

void own_frames_deinit(struct own_frames *own)
{
	relays_deinit(&own->relays);
	vector_deinit(&own->places);
	vector_deinit(&own->callers);
}

static enum kind judge_place(const struct own_frames *own, uint32_t place_id)
{
	const struct place *place = symbols_place(own->symbols, place_id);
	const struct function *function = symbols_function(own->symbols, place->function);
	const char *file = symbols_string(own->symbols, place->file);
	VECTOR_FOR_EACH(pattern, own->wrappers) {
		if (pattern_matches(*pattern, function->name) || pattern_matches(*pattern, file) ||
		    pattern_matches(*pattern, function->module_path))
			return KIND_WRAPPER;
	}
	if (function_is_python(own->symbols, function))
		return KIND_OWN;
	if (is_runtime_module(function->module_name) || is_standard_file(file))
		return KIND_STANDARD;
	if (!function->symbol[0])
		return relays_have(&own->relays, own->symbols, place_id) ? KIND_STANDARD
									 : KIND_HELPER;
	if (is_go_runtime(function->name) || (is_named_jit_code(own->symbols, function) &&
					      jit_code_of(function->name) == JIT_OF_RUNTIME))
		return KIND_STANDARD;
	if (is_libc_entry(function->name))
		return KIND_LIBC_ENTRY;
	if (is_libc_caller(function->name))
		return KIND_LIBC_CALLER;
	if (is_standard_function(function->name))
		return KIND_STANDARD;
	if (is_wrapper_name(function->name))
		return KIND_WRAPPER;
	return place->inlined ? KIND_HELPER : KIND_OWN;
}

static const struct judged_place *place_of(const struct own_frames *own, const struct call *node)
{
	struct judged_place *place = &own->places.items[node->place];
	if (UNLIKELY(place->kind == KIND_OPEN)) {
		place->kind = judge_place(own, node->place);
		place->is_relay = relays_have(&own->relays, own->symbols, node->place);
		place->is_constructor =
			place->is_relay &&
			is_constructor_name(call_function(own->symbols, node)->name);
	}
	return place;
}

static enum kind kind_of(const struct own_frames *own, const struct call *node)
{
	return place_of(own, node)->kind;
}

/* Whether a frame that looks like the program's only serves a wrapper or libc further out. */
static bool is_within_library(const struct own_frames *own, uint32_t call)
{
	uint32_t module = function_of_call(own->symbols, call)->module;
	bool may_be_helper = true;
	int depth = 0;
	CALL_FOR_EACH(node, own->symbols, call) {
		enum kind kind = kind_of(own, node);
		if (call_function(own->symbols, node)->module != module ||
		    kind == KIND_LIBC_CALLER || depth > DEEPEST_IN_LIBC)
			return false;
		if (kind == KIND_LIBC_ENTRY || (kind == KIND_WRAPPER && may_be_helper))
			return true;
		depth++;
		may_be_helper &= kind != KIND_OWN && depth <= DEEPEST_HELPER;
		if (!may_be_helper && !own->has_static_libc)
			break;
	}
	return false;
}

/* In a stripped program, cgo's wrapper of a C function is known only by its caller. */
static bool is_nameless_glue(const struct own_frames *own, uint32_t call)
{
	const struct call *node = symbols_call(own->symbols, call);
	return node->depth > 1 && call_is_bare(own->symbols, node) &&
	       starts_with(function_of_call(own->symbols, node->parent)->name,
			   "runtime.asmcgocall");
}

static bool is_wrapper(const void *own, const struct call *node)
{
	return kind_of(own, node) == KIND_WRAPPER;
}

static uint32_t find_native(const struct own_frames *own, uint32_t call)
{
	for (; call > CALL_CUT; call = symbols_call(own->symbols, call)->parent) {
		enum kind kind = kind_of(own, symbols_call(own->symbols, call));
		if ((kind == KIND_OWN || kind == KIND_HELPER) && !is_within_library(own, call) &&
		    !is_nameless_glue(own, call))
			break;
	}
	/* The program's entry point is the C library's code too. */
	const struct call *node = symbols_call(own->symbols, call);
	return node->depth > 1 || (node->depth &&
				   strcmp(call_function(own->symbols, node)->symbol, "_start") != 0)
		       ? call
		       : CALL_EMPTY;
}

static bool is_python(const struct own_frames *own, uint32_t call)
{
	return function_is_python(own->symbols, function_of_call(own->symbols, call));
}

static uint32_t find_own(const struct own_frames *own, uint32_t call)
{
	uint32_t python = own->has_python ? python_own_frame(own->symbols, call, is_wrapper, own)
					  : CALL_EMPTY;
	if (!python)
		return find_native(own, call);
	for (; !is_python(own, call); call = symbols_call(own->symbols, call)->parent) {
		const struct call *node = symbols_call(own->symbols, call);
		if (python_may_be_own_extension(own->symbols, call_function(own->symbols, node)) &&
		    find_native(own, call) == call)
			return call;
	}
	return python;
}

/*
 * Whether the size of the block came through an own frame with a name. That takes more than for a
 * nameless one: above strdup or a container, sizes differ by caller for the block's owner too.
 * The frames below `from` are known to have passed it on.
 */
static bool is_named_relay(const struct own_frames *own, uint32_t from, uint32_t call)
{
	const struct call *relay = symbols_call(own->symbols, call);
	if (!place_of(own, relay)->is_relay || place_of(own, relay)->is_constructor)
		return false;
	CALL_FOR_EACH(node, own->symbols, from) {
		if (node == relay)
			break;
		const char *name = call_function(own->symbols, node)->name;
		enum kind kind = kind_of(own, node);
		bool takes_size =
			kind == KIND_OWN || kind == KIND_HELPER
				? place_of(own, node)->is_relay
				: starts_with(name, "operator new") ||
					  (kind == KIND_WRAPPER && strcasestr(name, "alloc"));
		if (!takes_size)
			return false;
	}
	return true;
}

static bool seems_own(const void *own, const struct call *node)
{
	enum kind kind = kind_of(own, node);
	return kind == KIND_OWN || kind == KIND_HELPER;
}

bool own_frames_is_library(const struct own_frames *own, const struct call *node)
{
	const struct function *function = call_function(own->symbols, node);
	if (function_is_python(own->symbols, function))
		return python_is_library(function) || is_wrapper(own, node);
	if (own->has_python && strstr(function->module_name, ".so"))
		return !seems_own(own, node) ||
		       !python_may_be_own_extension(own->symbols, function);
	return !seems_own(own, node) || strcmp(function->symbol, "_start") == 0 ||
	       (own->has_python && function_is_interpreter(own->symbols, function));
}

struct own_title own_frames_title(const struct own_frames *own, uint32_t whole_call)
{
	uint32_t call = script_served(&own->scripts, whole_call, seems_own, own).named
				?: find_own(own, whole_call);
	struct own_title title = { .call = call ?: whole_call, .is_own = call };
	/* The program's frame may be a middleware, which has only passed a request on. */
	if (call && is_python(own, call))
		title.relay = python_library_frame(own->symbols, whole_call, call);
	for (uint32_t from = whole_call; call && is_named_relay(own, from, call);) {
		uint32_t caller = own_frames_caller(own, call);
		if (caller)
			title = (struct own_title){ caller, .relay = call, .is_own = true };
		from = call;
		call = caller;
	}
	return title;
}

uint32_t own_frames_first(const struct own_frames *own, uint32_t call)
{
	return own_frames_title(own, call).call;
}

uint32_t own_frames_interpreted(const struct own_frames *own, uint32_t call)
{
	return script_served(&own->scripts, call, seems_own, own).hidden;
}

static uint32_t find_caller(const struct own_frames *own, uint32_t call)
{
	if (call <= CALL_CUT)
		return CALL_EMPTY;
	uint32_t caller = find_own(own, symbols_call(own->symbols, call)->parent);
	/* What calls the outermost Python frame is the interpreter. */
	return caller && is_python(own, call) && !is_python(own, caller) ? CALL_EMPTY : caller;
}

uint32_t own_frames_caller(const struct own_frames *own, uint32_t call)
{
	uint32_t *known = &own->callers.items[call];
	if (!*known)
		*known = find_caller(own, call) + 1;
	return *known - 1;
}
