/*
 * Stacks as people read them: demangled, with inlined frames spelled out.
 *
 * A catalog's stack becomes a *call*, a node of a second prefix tree. Each call is at a *place*,
 * and each place is in a *function*. All three are interned, so equal ids mean equal things, and a
 * parent's id is below its children's. Rows move when more are added; their strings never do.
 */
#pragma once

#include <string.h>

#include "analyzer/symbols/debuginfo.h"
#include "analyzer/symbols/demangler.h"
#include "common/buffer.h"
#include "common/lists.h"
#include "common/warnings.h"
#include "format/catalog.h"

/* These two calls have no place. Every other call descends from one of them. */
enum { CALL_EMPTY = STACK_EMPTY, CALL_CUT = STACK_CUT };

/* Outputs show these names for CALL_EMPTY and CALL_CUT. */
#define EMPTY_STACK_NAME "[no stack]"
#define CUT_STACK_NAME "[stack cut]"

struct function {
	uint32_t name_id; /* string of the catalog: equal for equal names, whatever the module */
	uint32_t module;
	/* Not part of the function's identity: */
	const char *name; /* demangled, or module+0xSTART */
	const char *distinct_name; /* with its file in Python, where many are `get` or `<module>` */
	const char *symbol; /* as the compiler wrote it, or "" */
	const char *module_path; /* or "" */
	const char *module_name; /* short, and never empty */
	bool kernel;
};

/* A place is a source line where that is known, and otherwise an address. */
struct place {
	uint64_t address; /* in the module; 0 if there is a line */
	uint32_t function;
	uint32_t file; /* string of the catalog */
	uint32_t line;
	uint32_t inlined; /* 1 if its function was inlined into its caller */
	/* Not part of the place's identity: */
	uint32_t frame; /* the first of the catalog's frames that was found here */
};

struct call {
	uint32_t parent;
	uint32_t place;
	bool guessed; /* it may be wrong, or a callee missing */
	/* Derived from the parent: */
	bool cut;
	bool is_in_python; /* it is a Python frame, or the interpreter's on behalf of one */
	bool has_guess; /* it is guessed, or a caller is */
	uint32_t depth; /* 0 for CALL_EMPTY and CALL_CUT */
};

struct symbols {
	struct catalog *catalog;
	struct warnings warnings; /* about names, lines and guessed frames */
	struct debuginfo *debuginfo;
	struct intern_table functions;
	struct intern_table places;
	struct intern_table calls;

	/* The rest is private. */
	VECTOR(struct stack_state {
		uint32_t call;
		bool requested;
	}) stacks;
	VECTOR(struct frame_state {
		uint32_t first;
		uint32_t count;
		bool requested;
	}) frames;
	id_list frame_places; /* runs that `frames` points into, outermost first */
	id_list pending_stacks;
	id_list pending_frames;
	struct demangler demangler;
	struct buffer scratch;
};

/* `symbols` must not move afterwards. It takes the warnings of the lookup itself. */
MUST_CHECK struct error *symbols_init(struct symbols *symbols, struct catalog *catalog,
				      const struct trace_header *header,
				      struct debuginfo_options lookup);
void symbols_deinit(struct symbols *symbols);

/* Request each stack that will be shown, resolve them all at once, then look up their calls. */
MUST_CHECK struct error *symbols_request(struct symbols *symbols, uint32_t stack);
MUST_CHECK struct error *symbols_resolve(struct symbols *symbols);

static inline uint32_t symbols_call_of(const struct symbols *symbols, uint32_t stack)
{
	return stack <= STACK_CUT ? stack : symbols->stacks.items[stack].call;
}

static inline const struct call *symbols_call(const struct symbols *symbols, uint32_t id)
{
	return (const struct call *)symbols->calls.rows + id;
}

static inline const struct place *symbols_place(const struct symbols *symbols, uint32_t id)
{
	return (const struct place *)symbols->places.rows + id;
}

static inline const struct function *symbols_function(const struct symbols *symbols, uint32_t id)
{
	return (const struct function *)symbols->functions.rows + id;
}

static inline const char *symbols_string(const struct symbols *symbols, uint32_t id)
{
	return catalog_string(symbols->catalog, id);
}

/* `call` must not be CALL_EMPTY or CALL_CUT. */
static inline const struct function *call_function(const struct symbols *symbols,
						   const struct call *call)
{
	return symbols_function(symbols, symbols_place(symbols, call->place)->function);
}

/* The same by the call's id. */
static inline const struct function *function_of_call(const struct symbols *symbols, uint32_t call)
{
	return call_function(symbols, symbols_call(symbols, call));
}

static inline bool function_is_python(const struct symbols *symbols,
				      const struct function *function)
{
	return catalog_module(symbols->catalog, function->module)->kind == MODULE_PYTHON;
}

static inline bool function_is_interpreter(const struct symbols *symbols,
					   const struct function *function)
{
	return catalog_module(symbols->catalog, function->module)->runtime == RUNTIME_PYTHON;
}

/* The file of a place that has a line, as briefly as reports show it. */
static inline const char *place_file_name(const struct symbols *symbols, const struct place *place)
{
	const struct function *function = symbols_function(symbols, place->function);
	return function_is_python(symbols, function)
		       ? function->module_name
		       : basename(symbols_string(symbols, place->file));
}

/* Whether its address is all that is known of it, so that its name would only repeat that. */
static inline bool call_is_bare(const struct symbols *symbols, const struct call *call)
{
	return !call_function(symbols, call)->symbol[0] &&
	       !symbols_place(symbols, call->place)->line;
}

/* Says something of a frame that only its user knows, such as that a pattern matches it. */
typedef bool frame_filter(const void *context, const struct call *node);

/* Declares `node`, which points at each frame of the call in turn, from the innermost. */
#define CALL_FOR_EACH(node, symbols, call_id)                                                      \
	for (const struct call *(node) = symbols_call(symbols, call_id); (node)->depth;            \
	     (node) = symbols_call(symbols, (node)->parent))

/* Returns the module's file name without its folder, or a name in brackets such as [kernel]. */
const char *module_short_name(const struct catalog *catalog, const struct module *module);
