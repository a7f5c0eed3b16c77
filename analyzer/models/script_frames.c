#include "analyzer/models/script_frames.h"

#include <string.h>

#include "analyzer/symbols/runtime_names.h"

void script_frames_init(struct script_frames *scripts, const struct symbols *symbols)
{
	*scripts = (struct script_frames){ .symbols = symbols };
	const struct catalog *catalog = symbols->catalog;
	for (uint32_t id = 0; id < symbols->functions.count; id++) {
		const struct function *function = symbols_function(symbols, id);
		scripts->has_scripts |=
			function_is_jit_code(symbols, function) || is_interpreter(function->name);
	}
	for (uint32_t id = 0; scripts->has_scripts && id < catalog_count(catalog, TABLE_FRAMES);
	     id++)
		scripts->names_interpreted |= is_interpreted_script(
			catalog_string(catalog, frame_latest_name(catalog_frame(catalog, id))));
}

/* Whether the interpreter's frame above this one is that of a native method of the JDK. */
static bool is_native_method(const struct symbols *symbols, const struct function *callee)
{
	return callee && callee->symbol[0] && !is_named_jit_code(symbols, callee) &&
	       !serves_interpreter(callee->name) && !strstr(callee->module_name, "node");
}

/* Whether the frame could be that of any function of the program. */
static bool hides_script(const struct script_frames *scripts, const struct function *function,
			 const struct function *callee)
{
	if (!is_interpreter(function->name))
		return false;
	/* V8 then shares this frame only among node's own functions, which come precompiled. */
	if (scripts->names_interpreted && strstr(function->name, "Trampoline"))
		return false;
	return !is_native_method(scripts->symbols, callee);
}

struct served script_served(const struct script_frames *scripts, uint32_t call,
			    frame_filter *seems_own, const void *context)
{
	if (!scripts->has_scripts)
		return (struct served){ 0 };
	const struct symbols *symbols = scripts->symbols;
	const struct function *callee = NULL;
	/* That code is the program's, unless the JDK turns out to have called it. */
	bool is_in_other_code = false;
	for (; call > CALL_CUT; call = symbols_call(symbols, call)->parent) {
		const struct call *node = symbols_call(symbols, call);
		const struct function *function = call_function(symbols, node);
		bool is_own = seems_own(context, node);
		if (hides_script(scripts, function, callee))
			return (struct served){ .hidden = is_in_other_code ? CALL_EMPTY : call };
		callee = function;
		if (function_is_jit_code(symbols, function)) {
			if (is_in_other_code || (is_own && !function->symbol[0]))
				break;
			if (is_own && jit_code_of(function->name) == JIT_OF_PROGRAM)
				return (struct served){ .named = call };
		} else if (is_jdk_native(function->name)) {
			is_in_other_code = false;
		} else if (is_own && !is_virtual_machine(function->module_name)) {
			is_in_other_code = true;
		}
	}
	return (struct served){ 0 };
}
