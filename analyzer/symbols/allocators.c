#include "analyzer/symbols/allocators.h"

#include "common/allocator_functions.h"
#include "common/starts_with.h"

/* Each list has the starts of symbols. The kernel's are matched after their leading underscores. */
static const char *const operators_new[] = { OPERATOR_NEW_PREFIXES, NULL };

static const char *const kernel_tracing[] = { "bpf_", "traceiter_", "trace_", "perf_trace_", NULL };

static const char *const slab_allocators[] = {
	"kmalloc",   "do_kmalloc",	  "kmem_cache_alloc", "kzalloc",  "kcalloc",
	"krealloc",  "do_krealloc",	  "kvmalloc",	      "kvzalloc", "kvcalloc",
	"kvrealloc", "kmem_cache_zalloc", "slab_alloc",	      NULL,
};

static const char *const page_allocators[] = {
	"alloc_pages",	   "alloc_frozen_pages", "folio_alloc",
	"vma_alloc_folio", "vma_alloc_zeroed",	 "alloc_zeroed_user",
	"get_free_pages",  "get_zeroed_page",	 NULL,
};

static bool is_listed(const struct symbols *symbols, uint32_t call, const char *const *starts)
{
	const struct function *function = function_of_call(symbols, call);
	/* The recorder's BPF program is innermost, whether or not it could be named. */
	if (starts == kernel_tracing &&
	    (catalog_module(symbols->catalog, function->module)->kind == MODULE_BPF ||
	     (function->kernel && !function->symbol[0])))
		return true;
	const char *symbol = function->symbol;
	if (starts != operators_new) {
		if (!function->kernel)
			return false;
		symbol += strspn(symbol, "_");
	}
	return starts_with_any(symbol, starts);
}

/* Whatever was inlined into a listed function goes along with it. */
static uint32_t skip_listed(const struct symbols *symbols, uint32_t call, const char *const *starts)
{
	for (uint32_t at = call; at > CALL_CUT;) {
		const struct call *node = symbols_call(symbols, at);
		if (is_listed(symbols, at, starts))
			call = node->parent;
		else if (!symbols_place(symbols, node->place)->inlined)
			break;
		at = node->parent;
	}
	return call;
}

uint32_t allocator_caller(const struct symbols *symbols, uint32_t call, enum space space)
{
	uint32_t caller;
	if (space_source(space) == SOURCE_KMEM)
		caller = skip_listed(symbols, skip_listed(symbols, call, kernel_tracing),
				     space == SPACE_SLAB ? slab_allocators : page_allocators);
	else
		caller = skip_listed(symbols, call, operators_new);
	return caller > CALL_CUT ? caller : call;
}
