/* The agent runs this inside the target, so it uses nothing but string functions. */
#include "common/allocator_functions.h"

#include "common/macros.h"
#include "common/starts_with.h"

#define ROW(symbol, kind, ...)                                                                     \
	{                                                                                          \
		.name = #symbol, .signature = SIGNATURE_##kind, __VA_ARGS__                        \
	}
#define OF_HEAP .takes_heap = true
#define OPERATOR .family = FAMILY_CXX
#define INTERPOSED_ROW(name, symbol, kind, origin) ROW(symbol, kind, .family = FAMILY_##origin),

static const struct allocator_function standard[] = {
	ALLOCATOR_FUNCTIONS(INTERPOSED_ROW) /* These are the hooks'. */
	ROW(cfree, FREE),
	ROW(mmap, MMAP),
	ROW(mmap64, MMAP),
	ROW(munmap, MUNMAP),
	ROW(mremap, MREMAP),
	/* mimalloc overrides these from version 2.1.4, and they then bypass its malloc. */
	ROW(strdup, STRDUP),
	ROW(strndup, STRDUP),
	ROW(xallocx, XALLOCX),
	ROW(malloc_default, MALLOC, .is_slow_path = true),
	ROW(free_default, FREE, .is_slow_path = true),
	/* Redis adds these to its jemalloc. The arguments at the end receive the usable sizes. */
	ROW(malloc_with_usize, MALLOC),
	ROW(calloc_with_usize, CALLOC),
	ROW(calloc_internal, CALLOC),
	ROW(realloc_with_usize, REALLOC),
	ROW(free_with_usize, FREE),
};

/* Redis is built with link-time optimisation, which moves jemalloc's code into these. */
#define WRAPPER(symbol, kind) ROW(symbol, kind, .is_wrapper_in_redis = true)

static const struct allocator_function redis[] = {
	WRAPPER(zmalloc, MALLOC),
	WRAPPER(zmalloc_usable, MALLOC),
	WRAPPER(ztrymalloc, MALLOC),
	WRAPPER(ztrymalloc_usable, MALLOC),
	WRAPPER(zmalloc_with_flags, MALLOC),
	WRAPPER(zmalloc_no_tcache, MALLOC),
	WRAPPER(zcalloc, MALLOC),
	WRAPPER(zcalloc_usable, MALLOC),
	WRAPPER(ztrycalloc, MALLOC),
	WRAPPER(ztrycalloc_usable, MALLOC),
	WRAPPER(zcalloc_num, CALLOC),
	WRAPPER(zrealloc, REALLOC),
	WRAPPER(zrealloc_usable, REALLOC),
	WRAPPER(ztryrealloc, REALLOC),
	WRAPPER(ztryrealloc_usable, REALLOC),
	WRAPPER(ztryrealloc_usable_internal, REALLOC),
	WRAPPER(zrealloc_with_flags, REALLOC),
	WRAPPER(zfree, FREE),
	WRAPPER(zfree_usable, FREE),
	WRAPPER(zfree_with_size, FREE),
	WRAPPER(zfree_with_flags, FREE),
	WRAPPER(zfree_no_tcache, FREE),
	/* GCC moves the test for NULL into the callers, and leaves the rest under this name. */
	{ "zfree.part.0", SIGNATURE_FREE, .is_wrapper_in_redis = true },
};

static const struct allocator_function tcmalloc[] = {
	ROW(tc_malloc, MALLOC),
	ROW(tc_malloc_skip_new_handler, MALLOC),
	ROW(tc_calloc, CALLOC),
	ROW(tc_realloc, REALLOC),
	ROW(tc_memalign, MEMALIGN),
	ROW(tc_posix_memalign, POSIX_MEMALIGN),
	ROW(tc_valloc, VALLOC),
	ROW(tc_pvalloc, VALLOC),
	ROW(tc_free, FREE),
	ROW(tc_cfree, FREE),
	ROW(tc_free_sized, FREE),
	ROW(tc_free_aligned_sized, FREE),
	ROW(tc_new, MALLOC, OPERATOR),
	ROW(tc_newarray, MALLOC, OPERATOR),
	ROW(tc_new_aligned, ALIGNED_NEW, OPERATOR),
	ROW(tc_newarray_aligned, ALIGNED_NEW, OPERATOR),
	ROW(tc_new_nothrow, MALLOC, OPERATOR),
	ROW(tc_newarray_nothrow, MALLOC, OPERATOR),
	ROW(tc_new_aligned_nothrow, ALIGNED_NEW, OPERATOR),
	ROW(tc_newarray_aligned_nothrow, ALIGNED_NEW, OPERATOR),
	ROW(tc_delete, FREE, OPERATOR),
	ROW(tc_delete_sized, FREE, OPERATOR),
	ROW(tc_delete_nothrow, FREE, OPERATOR),
	ROW(tc_delete_aligned, FREE, OPERATOR),
	ROW(tc_delete_sized_aligned, FREE, OPERATOR),
	ROW(tc_delete_aligned_nothrow, FREE, OPERATOR),
	ROW(tc_deletearray, FREE, OPERATOR),
	ROW(tc_deletearray_sized, FREE, OPERATOR),
	ROW(tc_deletearray_nothrow, FREE, OPERATOR),
	ROW(tc_deletearray_aligned, FREE, OPERATOR),
	ROW(tc_deletearray_sized_aligned, FREE, OPERATOR),
	ROW(tc_deletearray_aligned_nothrow, FREE, OPERATOR),
};

/* Most of mimalloc's functions come in a second form, for a heap of the caller's choice. */
#define BOTH(symbol, kind) ROW(mi_##symbol, kind), ROW(mi_heap_##symbol, kind, OF_HEAP)

static const struct allocator_function mimalloc[] = {
	BOTH(malloc, MALLOC),
	BOTH(malloc_small, MALLOC),
	BOTH(zalloc, MALLOC),
	BOTH(zalloc_small, MALLOC),
	BOTH(calloc, CALLOC),
	BOTH(mallocn, CALLOC),
	BOTH(malloc_aligned, ALIGNED_NEW),
	BOTH(malloc_aligned_at, ALIGNED_NEW),
	BOTH(zalloc_aligned, ALIGNED_NEW),
	BOTH(zalloc_aligned_at, ALIGNED_NEW),
	BOTH(calloc_aligned, CALLOC),
	BOTH(calloc_aligned_at, CALLOC),
	BOTH(realloc, REALLOC),
	BOTH(reallocf, REALLOC),
	BOTH(reallocn, REALLOCARRAY),
	BOTH(realloc_aligned, REALLOC),
	BOTH(realloc_aligned_at, REALLOC),
	BOTH(rezalloc, REALLOC),
	BOTH(rezalloc_aligned, REALLOC),
	BOTH(rezalloc_aligned_at, REALLOC),
	BOTH(recalloc, REALLOCARRAY),
	BOTH(recalloc_aligned, REALLOCARRAY),
	BOTH(recalloc_aligned_at, REALLOCARRAY),
	BOTH(strdup, STRDUP),
	BOTH(strndup, STRDUP),
	ROW(mi_memalign, MEMALIGN),
	ROW(mi_aligned_alloc, MEMALIGN),
	ROW(mi_posix_memalign, POSIX_MEMALIGN),
	ROW(mi_valloc, VALLOC),
	ROW(mi_pvalloc, VALLOC),
	ROW(mi_reallocarray, REALLOCARRAY),
	ROW(mi_aligned_recalloc, REALLOCARRAY),
	ROW(mi_aligned_offset_recalloc, REALLOCARRAY),
	ROW(mi_expand, REALLOC),
	ROW(mi_free, FREE),
	ROW(mi_cfree, FREE),
	ROW(mi_free_size, FREE),
	ROW(mi_free_aligned, FREE),
	ROW(mi_free_size_aligned, FREE),
	ROW(mi_new, MALLOC, OPERATOR),
	ROW(mi_new_n, CALLOC),
	ROW(mi_new_aligned, ALIGNED_NEW, OPERATOR),
	ROW(mi_new_realloc, REALLOC),
	ROW(mi_new_reallocn, REALLOCARRAY),
	ROW(mi_heap_alloc_new, MALLOC, OF_HEAP, OPERATOR),
	ROW(mi_heap_alloc_new_n, CALLOC, OF_HEAP),
	ROW(mi_new_nothrow, MALLOC, OPERATOR),
	ROW(mi_new_aligned_nothrow, ALIGNED_NEW, OPERATOR),
};

/* GCC adds a suffix to a static function that link-time optimisation shares between units. */
static bool is_named(const char *symbol, const char *name)
{
	for (; *name; name++, symbol++) {
		if (*name != *symbol)
			return false;
	}
	return !*symbol || (*symbol == '.' && starts_with(symbol, ".lto_priv."));
}

static const struct allocator_function *find_in(const struct allocator_function *table,
						size_t count, const char *name)
{
	for (const struct allocator_function *row = table; row < table + count; row++) {
		if (is_named(name, row->name))
			return row;
	}
	return NULL;
}

#define FIND_IN(table, name) find_in(table, ARRAY_LENGTH(table), name)

static bool is_mangled(const char *name)
{
	return name[0] == '_' && name[1] == 'Z';
}

static ALWAYS_INLINE bool has_prefix(const char *name, const char *prefix)
{
	return name[0] == prefix[0] && name[1] == prefix[1] && starts_with(name, prefix);
}

struct allocator_name allocator_function_find(const char *symbol)
{
	/* A program can have a million symbols, and most are told apart within three bytes. */
	if (is_mangled(symbol) && symbol[2] != 'n' && symbol[2] != 'd')
		return (struct allocator_name){ 0 };
	if (symbol[0] == 'z')
		return (struct allocator_name){ .function = FIND_IN(redis, symbol) };
	if (has_prefix(symbol, "tc_"))
		return (struct allocator_name){ .function = FIND_IN(tcmalloc, symbol) };
	if (has_prefix(symbol, "mi_"))
		return (struct allocator_name){ .function = FIND_IN(mimalloc, symbol) };

#define LENGTH_OF(prefix) has_prefix(symbol, prefix) ? sizeof(prefix) - 1:
	size_t length = ALLOCATOR_PREFIXES(LENGTH_OF) 0;
	return (struct allocator_name){ FIND_IN(standard, symbol + length), length,
					!length && !is_mangled(symbol) };
}

void allocator_evidence_add(struct allocator_evidence *evidence, struct allocator_name name,
			    bool is_local)
{
	const char *word = name.function->name;
	bool is_malloc = name.is_plain && strcmp(word, "malloc") == 0;
	bool is_free = name.is_plain && strcmp(word, "free") == 0;
	evidence->has_malloc |= is_malloc;
	evidence->has_free |= is_free;
	evidence->has_prefix |= name.prefix_length > 0;
	evidence->is_redis |= strcmp(word, "ztrymalloc_usable") == 0;
	/* Other projects use "tc_" and "mi_" too, but hardly before "malloc". */
	if (name.is_plain)
		evidence->is_certain |= (is_malloc || is_free) && !is_local;
	else
		evidence->is_certain |= name.prefix_length || starts_with(word + 2, "_malloc");
}

bool allocator_evidence_suffices(const struct allocator_evidence *evidence)
{
	return evidence->is_certain || (evidence->has_malloc && evidence->has_free);
}

bool allocator_evidence_confirms(const struct allocator_evidence *evidence,
				 struct allocator_name name, bool is_local)
{
	/* zlib has a zcalloc too. */
	if (name.function->is_wrapper_in_redis)
		return evidence->is_redis && evidence->has_prefix;
	/*
	 * Linking makes hidden symbols local, so a local `free` may well be an allocator's. But any
	 * file can have a static function of that name, so it counts only beside a `malloc`.
	 */
	if (name.is_plain && is_local)
		return evidence->has_malloc && evidence->has_free;
	return allocator_function_is_mangled(name.function) ||
	       allocator_evidence_suffices(evidence);
}
