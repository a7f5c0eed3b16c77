/*
 * Reads a thread's chain of Python frames. The agent, BPF programs and the recorder all do so with
 * these functions, each with its own way to see the target's memory.
 *
 * A stack is a list of *words*, innermost first. A word is a hash of one instruction of one code
 * object, and a *place* gives its function, file and line once. A *run* is the frames that one
 * native call of the interpreter's loop executes.
 */
#pragma once

#include "common/python/lines.h"
#include "common/unwind/step.h"

enum { PYTHON_MAX_FRAMES = 1024, PYTHON_MAX_NAME = 256, PYTHON_MAX_FILE = 1024 };

/* These bound the work on memory that is damaged, or changes meanwhile. */
enum { PYTHON_MAX_THREAD_STATES = 4096, PYTHON_MAX_LINE_TABLE = 1 << 20 };

/* A word that has only this bit ends a run, and stands for no frame. */
enum { PYTHON_ENDS_RUN = 1 };

/* What follows the header of a string. Only a compact one has its characters right after that. */
struct python_string_head {
	__u64 length;
	__u64 hash;
	__u64 state;
};

enum { PYTHON_WIDTH_SHIFT = 2, PYTHON_IS_COMPACT = 0x20, PYTHON_IS_ASCII = 0x40 };

struct python_text {
	__u16 size; /* in bytes */
	__u16 width; /* of a character: 1 for Latin-1, 2 or 4 */
};

struct python_place {
	__u64 word; /* with PYTHON_ENDS_RUN */
	__u32 line; /* 0 if it has none */
	struct python_text name;
	struct python_text file;
	__u8 texts[PYTHON_MAX_NAME + PYTHON_MAX_FILE]; /* the name, and right after it the file */
};

/* Every offset of a layout is below this, and so is every size that is asked of a view. */
enum { PYTHON_VIEW_SIZE = 256 };

/* Gives bytes of the target that are valid until the next call, or NULL if they cannot be read. */
typedef const void *python_view(void *memory, __u64 address, __u8 size);

/* Copies bytes of the target. */
typedef bool python_copy(void *memory, void *to, __u64 address, __u32 size);

/* A walk, and what it has found of its latest frame. */
struct python_walk {
	__u64 next_frame; /* 0 at the end */
	__u64 word; /* 0 if the frame is to be left out, and does not end a run */
	__u64 name;
	__u64 file;
	__u64 file_digest;
	__u64 lines;
	__s32 first_line;
	__s32 instruction; /* in bytes; negative before the first */
};

#define PYTHON_FIELD(type, bytes, offset) (*(const type *)((const __u8 *)(bytes) + (offset)))

/* 0 if it cannot be read. */
PYTHON_INLINE __u64 python_read_word(python_view *view, void *memory, __u64 address)
{
	const __u64 *word = view(memory, address, sizeof(*word));
	return word ? *word : 0;
}

/* The innermost frame of a PyThreadState, given what its `thread_frame` holds. */
PYTHON_INLINE __u64 python_first_frame(const struct python_layout *layout, __u64 held,
				       python_view *view, void *memory)
{
	return held && (layout->minor == 11 || layout->minor == 12)
		       ? python_read_word(view, memory, held + layout->cframe_frame)
		       : held;
}

/* A search of the interpreters' lists for a thread's state. */
struct python_thread_search {
	__u64 next_interpreter;
	__u64 next_state;
	__u64 state; /* the latest that was looked at */
	__u64 frame; /* its innermost one, once it is the thread's and is running code */
};

/* Python knows a thread by its pthread_t. */
PYTHON_INLINE bool python_is_thread(__u64 thread_id, __u64 thread_pointer)
{
	return thread_pointer - thread_id <= MOST_BELOW_THREAD_POINTER;
}

/* Takes one step, and returns whether to go on. */
PYTHON_INLINE bool python_search_threads(const struct python_layout *layout,
					 struct python_thread_search *search, __u64 thread_pointer,
					 python_view *view, void *memory)
{
	search->state = search->next_state;
	if (!search->state) {
		__u64 interpreter = search->next_interpreter;
		search->next_state =
			python_read_word(view, memory, interpreter + layout->interpreter_threads);
		search->next_interpreter =
			python_read_word(view, memory, interpreter + layout->interpreter_next);
		return interpreter;
	}
	const void *state = view(memory, search->state, layout->thread_id + sizeof(__u64));
	search->next_state = state ? PYTHON_FIELD(__u64, state, PYTHON_THREAD_NEXT) : 0;
	if (state &&
	    python_is_thread(PYTHON_FIELD(__u64, state, layout->thread_id), thread_pointer))
		search->frame = python_first_frame(
			layout, PYTHON_FIELD(__u64, state, layout->thread_frame), view, memory);
	return !search->frame;
}

PYTHON_INLINE __u64 python_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0xd6e8feb86659fd93;
	return hash ^ hash >> 32;
}

/*
 * Code that `exec` makes again and again comes to lie at the same addresses, strings and all. Such
 * names tend to differ in their last bytes, as <rule 1> and <rule 2> do.
 */
PYTHON_INLINE __u64 python_digest_string(const struct python_layout *layout, __u64 string,
					 python_view *view, void *memory)
{
	const struct python_string_head *head =
		view(memory, string + PYTHON_OBJECT_LENGTH, sizeof(*head));
	if (!head || !(head->state & PYTHON_IS_COMPACT))
		return 0;
	__u64 length = head->length;
	__u64 end = string + layout->ascii_characters + length % PYTHON_MAX_FILE;
	return python_read_word(view, memory, end - sizeof(__u64)) + length;
}

/* Takes the frame at `next_frame`. False if that cannot be read. */
PYTHON_INLINE bool python_step(const struct python_layout *layout, struct python_walk *walk,
			       python_view *view, void *memory)
{
	enum {
		BY_GENERATOR = 1,
		BY_INTERPRETER = 3,
		IS_ENTRY_IN_3_11 = 68,
		STACK_REFERENCE_TAG = 1
	};

	const void *frame = view(memory, walk->next_frame, layout->frame_size);
	if (!frame)
		return false;
	walk->next_frame = PYTHON_FIELD(__u64, frame, layout->frame_previous);
	__u64 address =
		PYTHON_FIELD(__u64, frame, layout->frame_code) & ~(__u64)STACK_REFERENCE_TAG;
	__u64 instruction = PYTHON_FIELD(__u64, frame, layout->frame_instruction);
	__u8 owner = 0;
	if (layout->minor < 11) {
		walk->word = PYTHON_ENDS_RUN;
		instruction *= layout->minor == 10 ? 2 : 1;
	} else {
		/* From 3.12 on, each run is called from a frame of the interpreter's own. */
		owner = PYTHON_FIELD(__u8, frame, layout->frame_owner);
		walk->word = layout->minor == 11 ? PYTHON_FIELD(__u8, frame, IS_ENTRY_IN_3_11) != 0
						 : owner >= BY_INTERPRETER;
		if (owner >= BY_INTERPRETER)
			return true;
		instruction -= address + layout->code_size;
	}
	walk->instruction = (__s32)instruction;

	const void *code = view(memory, address, layout->code_size);
	if (!code)
		return false;
	/* A traceback leaves out a frame that is still being set up, and so a shim of __init__. */
	if (layout->minor >= 11 && owner != BY_GENERATOR &&
	    walk->instruction < PYTHON_FIELD(__s32, code, layout->code_first_traceable) * 2)
		return true;
	walk->first_line = PYTHON_FIELD(__s32, code, layout->code_first_line);
	walk->name = PYTHON_FIELD(__u64, code, layout->code_name);
	walk->lines = PYTHON_FIELD(__u64, code, layout->code_lines);
	__u64 length = PYTHON_FIELD(__u64, code, PYTHON_OBJECT_LENGTH);
	__u64 file = PYTHON_FIELD(__u64, code, layout->code_file);
	if (file != walk->file)
		walk->file_digest = python_digest_string(layout, file, view, memory);
	walk->file = file;

	__u64 hash =
		python_mix(address ^ length << 40, instruction << 32 | (__u32)walk->first_line);
	hash = python_mix(hash + walk->lines, walk->file_digest);
	hash = python_mix(hash + walk->name,
			  python_digest_string(layout, walk->name, view, memory));
	walk->word |= (hash | 2) & ~(__u64)PYTHON_ENDS_RUN;
	return true;
}

/* Copies the last `most` bytes of a string. It is empty if that fails, or for a subclass of str. */
PYTHON_INLINE struct python_text python_copy_string(const struct python_layout *layout,
						    __u64 string, __u8 *to, __u32 most,
						    python_copy *copy, void *memory)
{
	struct python_string_head head;
	if (!copy(memory, &head, string + PYTHON_OBJECT_LENGTH, sizeof(head)) ||
	    !(head.state & PYTHON_IS_COMPACT))
		return (struct python_text){ 0 };
	__u16 width = head.state >> PYTHON_WIDTH_SHIFT & 7;
	__u64 whole = head.length * width;
	__u64 end = string + whole +
		    (head.state & PYTHON_IS_ASCII ? layout->ascii_characters
						  : layout->other_characters);
	__u64 size = whole;
	/* The verifier must see the bound on the very register that is passed on. */
	__asm__ volatile("" : "+r"(size));
	if (size > most)
		size = most;
	return (struct python_text){ copy(memory, to, end - size, size) ? size : 0, width };
}

/* Fills in the latest frame's place but for its line, and returns how many bytes that takes. */
PYTHON_INLINE __u32 python_describe(const struct python_layout *layout,
				    const struct python_walk *walk, struct python_place *place,
				    python_copy *copy, void *memory)
{
	place->word = walk->word | PYTHON_ENDS_RUN;
	place->name = python_copy_string(layout, walk->name, place->texts, PYTHON_MAX_NAME - 4,
					 copy, memory);
	place->file = python_copy_string(layout, walk->file,
					 place->texts + place->name.size % PYTHON_MAX_NAME,
					 PYTHON_MAX_FILE - 4, copy, memory);
	return __builtin_offsetof(struct python_place, texts) + place->name.size % PYTHON_MAX_NAME +
	       place->file.size % PYTHON_MAX_FILE;
}

PYTHON_INLINE struct python_line_search python_begin_line_search(const struct python_walk *walk)
{
	return (struct python_line_search){ .wanted = walk->instruction, .line = walk->first_line };
}
