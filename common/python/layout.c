#include "common/python/layout.h"

#include <string.h>

#include "common/macros.h"

#define BEFORE_3_11                                                                                \
	.runtime_finalizing = 16, .runtime_interpreters = 32, .interpreter_threads = 8,            \
	.thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,              \
	.code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120,              \
	.code_size = 176, .ascii_characters = 48, .other_characters = 72
#define FROM_3_11 .frame_instruction = 56, .code_file = 112, .code_name = 128, .code_lines = 136
#define FROM_3_12                                                                                  \
	FROM_3_11, .frame_previous = 8, .code_first_line = 68, .ascii_characters = 40,             \
		   .other_characters = 56
/* The runtime's and the interpreter's offsets come from the module. */
#define FROM_3_13 FROM_3_12, .thread_id = 152, .thread_frame = 72

static const struct python_layout layouts[] = {
	{ 9, BEFORE_3_11, .frame_instruction = 104, .frame_size = 112 },
	{ 10, BEFORE_3_11, .frame_instruction = 96, .frame_size = 104 },
	{ 11, FROM_3_11, .runtime_finalizing = 24, .runtime_interpreters = 40,
	  .interpreter_threads = 16, .thread_id = 152, .thread_frame = 56, .cframe_frame = 8,
	  .frame_previous = 48, .frame_code = 32, .frame_owner = 69, .frame_size = 72,
	  .code_first_line = 72, .code_first_traceable = 168, .code_size = 184,
	  .ascii_characters = 48, .other_characters = 72 },
	{ 12, FROM_3_12, .runtime_finalizing = 24, .runtime_interpreters = 40,
	  .interpreter_threads = 72, .thread_id = 136, .thread_frame = 56, .frame_owner = 70,
	  .frame_size = 72, .code_first_traceable = 176, .code_size = 192 },
	{ 13, FROM_3_13, .frame_owner = 70, .frame_size = 72, .code_first_traceable = 184,
	  .code_size = 200 },
	{ 14, FROM_3_13, .frame_owner = 74, .frame_size = 80, .code_first_traceable = 192,
	  .code_size = 208 },
};

/* The start of _PyRuntime from 3.13 on, where the interpreter describes itself to debuggers. */
struct debug_offsets {
	char cookie[8];
	__u64 version;
	__u64 free_threaded;
	struct {
		__u64 size, finalizing, interpreters;
	} runtime;
	struct {
		__u64 size, id, next, threads;
	} interpreter;
};

/* The start of a PyTypeObject. A free-threaded or a reference-tracing build has more before it. */
struct type_object {
	__u64 references, type, length, name, instance_size;
};

enum { FINAL = 0xf0, RELEASE_CANDIDATE = 0xc0 };

static __u32 find_version(python_find_symbol *find, void *module)
{
	__u32 version = 0;
	const void *stated = find(module, "Py_Version", sizeof(version));
	if (stated)
		memcpy(&version, stated, sizeof(version));
	else if (find(module, "PyIter_Send", 0))
		version = 0x030a0000 | FINAL;
	else if (find(module, "PyFrame_GetCode", 0))
		version = 0x03090000 | FINAL;
	return version;
}

bool python_identify(python_find_symbol *find, void *module, __u32 *version,
		     struct python_layout *layout)
{
	*version = find_version(find, module);
	size_t row = (*version >> 16) - (0x0300 + layouts->minor);
	const void *code_type = find(module, "PyCode_Type", sizeof(struct type_object));
	if (row >= ARRAY_LENGTH(layouts) || (*version & FINAL) < RELEASE_CANDIDATE || !code_type)
		return false;
	*layout = layouts[row];
	struct type_object type;
	memcpy(&type, code_type, sizeof(type));
	if (type.instance_size != layout->code_size)
		return false;
	if (layout->minor < 13)
		return true;

	struct debug_offsets offsets;
	const void *runtime = find(module, "_PyRuntime", sizeof(offsets));
	if (!runtime)
		return false;
	memcpy(&offsets, runtime, sizeof(offsets));
	layout->runtime_finalizing = offsets.runtime.finalizing;
	layout->runtime_interpreters = offsets.runtime.interpreters;
	layout->interpreter_next = offsets.interpreter.next;
	layout->interpreter_threads = offsets.interpreter.threads;
	return true;
}
