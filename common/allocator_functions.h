/*
 * The functions of user-space allocators, for every part of Reel that must know them by name.
 *
 * The agent interposes the rows of ALLOCATOR_FUNCTIONS. They are macros, because it needs a
 * definition for each. allocator_function_find knows those and the names that only some allocators
 * have, and so decides where entry patches and uprobes go.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/heap_call.h"

/* How a function takes its arguments. Any further ones are passed on unread. */
enum allocator_signature {
	SIGNATURE_FREE, /* (block) */
	SIGNATURE_MALLOC, /* (size) */
	SIGNATURE_VALLOC, /* (size), for a block that starts a page */
	SIGNATURE_CALLOC, /* (count, size) */
	SIGNATURE_MEMALIGN, /* (alignment, size) */
	SIGNATURE_POSIX_MEMALIGN, /* (&block, alignment, size), and it returns an errno value */
	SIGNATURE_ALIGNED_NEW, /* (size, alignment) */
	SIGNATURE_REALLOC, /* (block, size) */
	SIGNATURE_REALLOCARRAY, /* (block, count, size) */
	SIGNATURE_XALLOCX, /* (block, size, extra), and it returns the size that the block has */
	SIGNATURE_STRDUP, /* its result is a string, which gives the size */
	SIGNATURE_MMAP,
	SIGNATURE_MUNMAP,
	SIGNATURE_MREMAP,
};

/* Where a function comes from, as far as that changes how it is hooked. */
enum allocator_family {
	FAMILY_OTHER,
	FAMILY_CORE, /* every glibc has it, and glibc's version calls no other row's function */
	FAMILY_C23, /* the allocator in use may lack it, while another library has it */
	FAMILY_JEMALLOC, /* programs look for it by a weak symbol */
	FAMILY_CXX, /* the C++ library's version only calls malloc or free */
};

/* What a trace says of the blocks that such a function makes. */
static inline enum heap_call allocator_call(enum allocator_signature signature,
					    enum allocator_family family)
{
	if (family == FAMILY_CXX)
		return BY_NEW;
	switch (signature) {
	case SIGNATURE_CALLOC:
		return BY_CALLOC;
	case SIGNATURE_VALLOC:
	case SIGNATURE_MEMALIGN:
	case SIGNATURE_POSIX_MEMALIGN:
	case SIGNATURE_ALIGNED_NEW:
		return BY_ALIGNED;
	case SIGNATURE_REALLOC:
	case SIGNATURE_REALLOCARRAY:
	case SIGNATURE_XALLOCX:
		return BY_REALLOC;
	default:
		return BY_MALLOC;
	}
}

/* Rows of X(NAME, symbol, signature, family). The mangled names are those for a 64-bit size_t. */
#define ALLOCATOR_FUNCTIONS(X)                                                                     \
	X(FREE, free, FREE, CORE)                                                                  \
	X(MALLOC, malloc, MALLOC, CORE)                                                            \
	X(CALLOC, calloc, CALLOC, CORE)                                                            \
	X(REALLOC, realloc, REALLOC, CORE)                                                         \
	X(MEMALIGN, memalign, MEMALIGN, CORE)                                                      \
	X(ALIGNED_ALLOC, aligned_alloc, MEMALIGN, CORE)                                            \
	X(POSIX_MEMALIGN, posix_memalign, POSIX_MEMALIGN, CORE)                                    \
	X(VALLOC, valloc, VALLOC, CORE)                                                            \
	X(PVALLOC, pvalloc, VALLOC, CORE)                                                          \
	X(REALLOCARRAY, reallocarray, REALLOCARRAY, OTHER)                                         \
	X(FREE_SIZED, free_sized, FREE, C23)                                                       \
	X(FREE_ALIGNED_SIZED, free_aligned_sized, FREE, C23)                                       \
	X(MALLOCX, mallocx, MALLOC, JEMALLOC)                                                      \
	X(RALLOCX, rallocx, REALLOC, JEMALLOC)                                                     \
	X(DALLOCX, dallocx, FREE, JEMALLOC)                                                        \
	X(SDALLOCX, sdallocx, FREE, JEMALLOC)                                                      \
	X(NEW, _Znwm, MALLOC, CXX)                                                                 \
	X(NEW_ARRAY, _Znam, MALLOC, CXX)                                                           \
	X(NEW_NOTHROW, _ZnwmRKSt9nothrow_t, MALLOC, CXX)                                           \
	X(NEW_ARRAY_NOTHROW, _ZnamRKSt9nothrow_t, MALLOC, CXX)                                     \
	X(NEW_ALIGNED, _ZnwmSt11align_val_t, ALIGNED_NEW, CXX)                                     \
	X(NEW_ARRAY_ALIGNED, _ZnamSt11align_val_t, ALIGNED_NEW, CXX)                               \
	X(NEW_ALIGNED_NOTHROW, _ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW, CXX)               \
	X(NEW_ARRAY_ALIGNED_NOTHROW, _ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW, CXX)         \
	X(DELETE, _ZdlPv, FREE, CXX)                                                               \
	X(DELETE_ARRAY, _ZdaPv, FREE, CXX)                                                         \
	X(DELETE_SIZED, _ZdlPvm, FREE, CXX)                                                        \
	X(DELETE_ARRAY_SIZED, _ZdaPvm, FREE, CXX)                                                  \
	X(DELETE_NOTHROW, _ZdlPvRKSt9nothrow_t, FREE, CXX)                                         \
	X(DELETE_ARRAY_NOTHROW, _ZdaPvRKSt9nothrow_t, FREE, CXX)                                   \
	X(DELETE_ALIGNED, _ZdlPvSt11align_val_t, FREE, CXX)                                        \
	X(DELETE_ARRAY_ALIGNED, _ZdaPvSt11align_val_t, FREE, CXX)                                  \
	X(DELETE_SIZED_ALIGNED, _ZdlPvmSt11align_val_t, FREE, CXX)                                 \
	X(DELETE_ARRAY_SIZED_ALIGNED, _ZdaPvmSt11align_val_t, FREE, CXX)                           \
	X(DELETE_ALIGNED_NOTHROW, _ZdlPvSt11align_val_tRKSt9nothrow_t, FREE, CXX)                  \
	X(DELETE_ARRAY_ALIGNED_NOTHROW, _ZdaPvSt11align_val_tRKSt9nothrow_t, FREE, CXX)

/* Rows of X(prefix). C and Rust programs bundle jemalloc with these before its C names. */
#define ALLOCATOR_PREFIXES(X) X("je_arrow_") X("je_") X("_rjem_") X("duckdb_je_")

struct allocator_function {
	const char *name;
	enum allocator_signature signature;
	enum allocator_family family; /* FAMILY_CXX is for every form of new and delete */
	bool takes_heap; /* an argument that names a heap comes before those of the signature */
	bool is_wrapper_in_redis; /* it counts only where jemalloc may have been inlined into it */
	bool is_slow_path; /* of jemalloc's, so a call from elsewhere shows an inlined fast path */
};

/* What a symbol's name says. */
struct allocator_name {
	const struct allocator_function *function; /* NULL if it is no allocator function's */
	size_t prefix_length;
	bool is_plain; /* it is an ordinary word, as `free` is, that other code may use too */
};

struct allocator_name allocator_function_find(const char *symbol);

static inline bool allocator_function_is_mangled(const struct allocator_function *function)
{
	return function->name[0] == '_';
}

static inline bool allocator_function_is_for_mappings(const struct allocator_function *function)
{
	return function->signature >= SIGNATURE_MMAP;
}

/* What the names that a module defines show, which decides what they stand for. */
struct allocator_evidence {
	bool has_malloc;
	bool has_free;
	bool has_prefix;
	bool is_redis;
	bool is_certain; /* one of those is global, or some name can only be an allocator's */
};

void allocator_evidence_add(struct allocator_evidence *evidence, struct allocator_name name,
			    bool is_local);

/* Whether the module has an allocator, and not only C++ operators or namesakes. */
bool allocator_evidence_suffices(const struct allocator_evidence *evidence);

/* Whether that module's definition of the name is the allocator function that it seems to be. */
bool allocator_evidence_confirms(const struct allocator_evidence *evidence,
				 struct allocator_name name, bool is_local);

/*
 * How the name of any operator new starts, mangled or not. Reports pass over all such frames, also
 * those of a program's own forms, which have no row above.
 */
#define OPERATOR_NEW_PREFIXES "_Znw", "_Zna", "operator new"
