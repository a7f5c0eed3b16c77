/*
 * Where each release of CPython keeps what a stack needs. The offsets are in bytes, for a 64-bit
 * build with the GIL. BPF programs read this too, so it needs only the kernel's integer types.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

struct python_layout {
	__u8 minor; /* as in 3.MINOR */

	/* In _PyRuntime: */
	__u16 runtime_finalizing;
	__u16 runtime_interpreters;

	/* In a PyInterpreterState: */
	__u16 interpreter_next;
	__u16 interpreter_threads;

	/* In a PyThreadState. In 3.11 and 3.12 its `frame` leads to a _PyCFrame first. */
	__u8 thread_id;
	__u8 thread_frame;
	__u8 cframe_frame;

	/* In a frame: */
	__u8 frame_previous;
	__u8 frame_code;
	__u8 frame_instruction;
	__u8 frame_owner;
	__u8 frame_size; /* as far as it is read */

	/* In a code object: */
	__u8 code_first_line;
	__u8 code_file;
	__u8 code_name; /* the qualified one from 3.11 on */
	__u8 code_lines;
	__u8 code_first_traceable;
	__u8 code_size; /* from 3.11 on, its instructions start here */

	/* In a string: */
	__u8 ascii_characters;
	__u8 other_characters;
};

/* These are the same in all releases. */
enum {
	PYTHON_THREAD_NEXT = 8,
	PYTHON_OBJECT_LENGTH = 16,
	PYTHON_BYTES_DATA = 32,
};

/* Gives a symbol that the module defines: its first `size` bytes, or NULL if there is none. */
typedef const void *python_find_symbol(void *module, const char *name, __u64 size);

/* Every release of CPython defines this function. */
#define PYTHON_HALLMARK "PyEval_EvalFrameEx"

/*
 * For a module that has the hallmark. It is false for a release or a kind of build that is not
 * known. *version is as PY_VERSION_HEX, or 0 if it is older than 3.9.
 */
bool python_identify(python_find_symbol *find, void *module, __u32 *version,
		     struct python_layout *layout);
