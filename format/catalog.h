/*
 * The catalog: everything that events refer to by id.
 *
 * Each distinct row is stored once, so equal ids mean equal things across a whole trace. Id 0 is a
 * zeroed row that stands for "none". A row refers only to rows that were added before it. Adding
 * rows moves them, so hold ids rather than pointers; strings never move.
 */
#pragma once

#include <assert.h>

#include "common/intern.h"
#include "common/starts_with.h"

enum {
	STRING_MAX_LENGTH = 65535, /* longer ones are cut */
	STACK_MAX_DEPTH = 4096,
	INLINE_MAX_DEPTH = 1024,
};

/* These two stacks have no frames. Every other stack descends from one of them. */
enum { STACK_EMPTY = 0, STACK_CUT = 1 };

/* The numbers of module kinds and image origins are part of the format. */
enum module_kind {
	MODULE_ANONYMOUS =
		0, /* code outside any file, such as a JIT's; addresses are the process's */
	MODULE_FILE = 1, /* addresses are the ELF file's virtual addresses */
	MODULE_UNREADABLE =
		2, /* a file that the recorder could not read; addresses are file offsets */
	MODULE_VDSO = 3, /* addresses are as in an ELF file */
	MODULE_KERNEL = 4, /* addresses count from the symbol _stext */
	MODULE_KERNEL_MODULE = 5, /* addresses count from where the module is loaded */
	MODULE_BPF = 6, /* addresses count from the program's start */
	MODULE_PYTHON = 7, /* a source file of Python; addresses are its lines */
	MODULE_KIND_COUNT,
};

enum image_origin {
	IMAGE_EXEC = 0, /* seen from its exec on */
	IMAGE_FORK = 1, /* seen from its fork on; inherited blocks belong to the parent */
	IMAGE_ATTACHED = 2, /* already running: what it allocated before is unknown */
	IMAGE_ORIGIN_COUNT,
};

/* Why a module's suppressions are not all there. These numbers are part of the format. */
enum suppressions_flaw {
	SUPPRESSIONS_WHOLE = 0,
	SUPPRESSIONS_NOT_CONSTANT = 1,
	SUPPRESSIONS_TOO_LONG = 2,
	SUPPRESSIONS_REDACTED = 3,
};

/* The language whose runtime a module holds. These numbers are part of the format. */
enum module_runtime { RUNTIME_NONE = 0, RUNTIME_GO = 1, RUNTIME_PYTHON = 2 };

struct module {
	uint32_t kind;
	uint32_t path; /* string */
	uint32_t build_id; /* string, in lower-case hexadecimal */
	uint32_t suppressions; /* string: what its __lsan_default_suppressions returns */
	uint32_t suppressions_flaw;
	/* Not part of the module's identity: */
	uint32_t debug_source; /* string: where the locations of its frames came from */
	uint32_t runtime; /* enum module_runtime */
};

/* A place in the source code, which `reel symbolize` attaches to a frame. */
struct location {
	uint32_t function; /* string, mangled if the compiler mangled it */
	uint32_t file; /* string */
	uint32_t line;
	uint32_t inlined_into; /* the location of the call at which this was inlined, or 0 */
	/* Derived from `inlined_into`: */
	uint32_t depth; /* 1 if it was not inlined */
};

struct frame {
	uint64_t address; /* within the instruction: for a caller, its return address less one */
	uint64_t offset; /* from the function's start; 0 if that is unknown */
	uint32_t module;
	uint32_t name; /* string: the function's symbol, a name in brackets, or 0 */
	uint32_t guessed; /* 1 if its callee in a file had no unwind data: frames may be missing */
	uint32_t
		sighting; /* tells apart the JIT code that had this address, if it may be renamed */
	/* Not part of the frame's identity: */
	uint32_t location; /* innermost, or 0 */
	uint32_t later_name; /* string: it takes the place of `name` */
	uint32_t is_unconfirmed; /* 1 if that may be the name of other code at this address */
};

/* A node of the prefix tree: `frame` was called from the stack `parent`. */
struct stack {
	uint32_t parent;
	uint32_t frame;
	/* Derived from the parent: */
	uint16_t depth; /* 0 for STACK_EMPTY and STACK_CUT */
	bool cut; /* its outermost frames are missing */
};

/* One process between its fork or exec and its next exec or exit. */
struct image {
	uint64_t start_time;
	uint32_t pid;
	uint32_t origin;
	/* Not part of the image's identity: */
	uint32_t parent_pid;
	uint32_t command; /* string: the arguments, quoted for a shell */
	uint32_t executable; /* string */
	uint32_t title; /* string: the latest that it wrote over its arguments, or 0 */
};

/* A thread under one name. Renaming it gives another row. */
struct thread {
	uint32_t image;
	uint32_t tid;
	uint32_t name; /* string */
};

/* Code in an image's address space, from `time` until a later mapping overlaps it. */
struct mapping {
	uint64_t time;
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
	uint64_t module_address; /* of `start`, as frames count addresses */
	uint32_t image;
	uint32_t module;
};

/* Has room for a row of any table but the strings. */
union catalog_row {
	struct module module;
	struct location location;
	struct frame frame;
	struct stack stack;
	struct image image;
	struct thread thread;
	struct mapping mapping;
};

/* These numbers are part of the format. A row refers only to its own table and to earlier ones. */
enum catalog_table {
	TABLE_STRINGS = 0,
	TABLE_MODULES = 1,
	TABLE_LOCATIONS = 2,
	TABLE_FRAMES = 3,
	TABLE_STACKS = 4,
	TABLE_IMAGES = 5,
	TABLE_THREADS = 6,
	TABLE_MAPPINGS = 7,
	TABLE_COUNT,
};

struct catalog {
	struct string_table strings;
	struct intern_table tables[TABLE_COUNT]; /* TABLE_STRINGS is unused */
	id_list renamed_frames; /* an entry for each change of a later name, in their order */
	uint32_t latest_sighting; /* the number that the recorder gave last */
};

MUST_CHECK struct error *catalog_init(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

/* The number of ids in a table, 0 included. */
uint32_t catalog_count(const struct catalog *catalog, enum catalog_table table);

/* The number of those that no sweep has dropped; see catalog_marks.h. */
uint32_t catalog_used(const struct catalog *catalog, enum catalog_table table);
bool catalog_is_dropped(const struct catalog *catalog, enum catalog_table table, uint32_t id);

/* NULL and "" both give 0. The string is never dropped. */
MUST_CHECK struct error *catalog_add_string(struct catalog *catalog, const char *text,
					    uint32_t *id);

/* The same for a string that a sweep may drop. */
MUST_CHECK struct error *catalog_add_passing_string(struct catalog *catalog, const char *text,
						    uint32_t *id);

MUST_CHECK struct error *catalog_add_stack(struct catalog *catalog, uint32_t parent, uint32_t frame,
					   uint32_t *id);

/* Adds a row to any table but the strings. If an equal one is there, that stays as it is. */
MUST_CHECK struct error *catalog_add(struct catalog *catalog, enum catalog_table table,
				     const void *row, uint32_t *id);

/* Sets a frame's later name, which must not be 0. Writers then define the frame again. */
MUST_CHECK struct error *catalog_rename_frame(struct catalog *catalog, uint32_t id, uint32_t name,
					      bool is_unconfirmed);

static inline const char *catalog_string(const struct catalog *catalog, uint32_t id)
{
	return catalog->strings.strings.items[id];
}

/* Defines catalog_module(catalog, id), catalog_frame(catalog, id) and so on. */
#define DEFINE_CATALOG_GETTER(type, table)                                                         \
	static inline struct type *catalog_##type(const struct catalog *catalog, uint32_t id)      \
	{                                                                                          \
		return (struct type *)catalog->tables[table].rows + id;                            \
	}
DEFINE_CATALOG_GETTER(module, TABLE_MODULES)
DEFINE_CATALOG_GETTER(location, TABLE_LOCATIONS)
DEFINE_CATALOG_GETTER(frame, TABLE_FRAMES)
DEFINE_CATALOG_GETTER(stack, TABLE_STACKS)
DEFINE_CATALOG_GETTER(image, TABLE_IMAGES)
DEFINE_CATALOG_GETTER(thread, TABLE_THREADS)
DEFINE_CATALOG_GETTER(mapping, TABLE_MAPPINGS)

static inline uint32_t frame_latest_name(const struct frame *frame)
{
	return frame->later_name ?: frame->name;
}

/* The recorder gives some code that has no symbol a name in brackets, such as [plt]. */
static inline bool frame_has_symbol(const struct catalog *catalog, const struct frame *frame)
{
	return frame->name && catalog_string(catalog, frame->name)[0] != '[';
}

/* A name such as [libc: environment] only stands in for the symbol that a debug file has. */
static inline bool frame_wants_name(const struct catalog *catalog, const struct frame *frame)
{
	return !frame->name || starts_with(catalog_string(catalog, frame->name), "[libc: ");
}

static inline bool module_in_kernel(const struct module *module)
{
	return module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE ||
	       module->kind == MODULE_BPF;
}

static inline bool module_has_suppressions(const struct module *module)
{
	return module->suppressions || module->suppressions_flaw;
}
