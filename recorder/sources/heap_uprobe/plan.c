#include "recorder/sources/heap_uprobe/plan.h"

#include <assert.h>

#include "bpf/heap_wire.h"
#include "common/allocator_functions.h"
#include "common/map.h"
#include "common/starts_with.h"
#include "recorder/uprobes/cheap_probes.h"

/* The functions that are probed besides the allocators'. */
static const struct {
	const char *name;
	enum heap_role role;
} others[] = { { "__cxa_begin_catch", HEAP_CATCH },
	       { "_dl_debug_state", HEAP_LOADER },
	       { "shmat", HEAP_SHMAT },
	       { "shmdt", HEAP_SHMDT } };

/* No allocation may be seen before its release can be. realloc and mremap release too. */
static const enum heap_role attach_order[] = {
	HEAP_CATCH,  HEAP_LOADER,   HEAP_FREE,		 HEAP_MUNMAP,  HEAP_SHMDT,
	HEAP_MREMAP, HEAP_REALLOC,  HEAP_REALLOCARRAY,	 HEAP_XALLOCX, HEAP_MALLOC,
	HEAP_CALLOC, HEAP_MEMALIGN, HEAP_POSIX_MEMALIGN, HEAP_VALLOC,  HEAP_NEW,
	HEAP_MMAP,   HEAP_SHMAT,    HEAP_STRDUP,
};
static_assert(ARRAY_LENGTH(attach_order) == HEAP_ENTRY_ROLES, "each entry role needs its place");

struct planner {
	struct binary *binary;
	struct heap_plan *plan;
	bool is_glibc;
	bool is_musl;
	bool operators_forward; /* its new and delete only call malloc and free */
	bool is_loader; /* the loader's own malloc serves nothing else, and is not probed */
	bool is_static;
	bool return_probes_are_safe;
	struct allocator_evidence evidence;
	struct map probed_functions; /* their addresses */
};

struct definition {
	const struct elf_symbol *symbol;
	struct allocator_name name; /* it has no function for one of the others */
	enum heap_role role;
};

static enum heap_role role_of(const struct allocator_function *function)
{
#define SAME(name) [SIGNATURE_##name] = HEAP_##name
	/* The probes have no use for an alignment. */
	static const enum heap_role roles[] = {
		SAME(FREE),	SAME(MALLOC),
		SAME(VALLOC),	SAME(CALLOC),
		SAME(MEMALIGN), SAME(POSIX_MEMALIGN),
		SAME(REALLOC),	SAME(REALLOCARRAY),
		SAME(XALLOCX),	SAME(STRDUP),
		SAME(MMAP),	SAME(MUNMAP),
		SAME(MREMAP),	[SIGNATURE_ALIGNED_NEW] = HEAP_VALLOC,
	};
	bool is_new = function->family == FAMILY_CXX && function->signature != SIGNATURE_FREE;
	return is_new ? HEAP_NEW : roles[function->signature];
}

static bool recognise(const struct elf_symbol *symbol, struct definition *definition)
{
	*definition = (struct definition){ symbol, allocator_function_find(symbol->name), 0 };
	if (definition->name.function) {
		definition->role = role_of(definition->name.function);
		return true;
	}
	for (size_t index = 0; index < ARRAY_LENGTH(others); index++) {
		definition->role = others[index].role;
		if (strcmp(symbol->name, others[index].name) == 0)
			return true;
	}
	return false;
}

static bool is_wanted(const struct planner *planner, const struct definition *definition)
{
	const struct elf_symbol *symbol = definition->symbol;
	const struct allocator_function *function = definition->name.function;
	if (symbol->indirect)
		return false;
	if (planner->is_loader)
		return definition->role == HEAP_LOADER;
	if (!function || allocator_function_is_for_mappings(function))
		return !symbol->local || planner->is_static || symbol->name[0] == '_';
	if (function->is_slow_path ||
	    (planner->operators_forward && allocator_function_is_mangled(function)))
		return false;
	/* A C library's strdup calls malloc, and belongs in the stack. */
	bool has_libc = planner->is_glibc || planner->is_musl || planner->is_static;
	if (has_libc && definition->name.is_plain)
		return definition->role != HEAP_STRDUP;
	return allocator_evidence_confirms(&planner->evidence, definition->name, symbol->local);
}

static bool has_probe(const struct heap_plan *plan, enum probe_group group, uint64_t address)
{
	VECTOR_FOR_EACH(probe, &plan->groups[group]) {
		if (probe->address == address)
			return true;
	}
	return false;
}

static struct error *add_probe(struct planner *planner, enum probe_group group, uint64_t address,
			       union heap_cookie cookie)
{
	const GElf_Phdr *code = elf_file_segment_at(planner->binary->elf, address);
	if (!code || !(code->p_flags & PF_X) || has_probe(planner->plan, group, address))
		return NULL;
	if (group == GROUP_ENTRIES) {
		uint64_t page = address >> HEAP_COOKIE_PAGE_SHIFT;
		cookie.pages_below = page - (code->p_vaddr >> HEAP_COOKIE_PAGE_SHIFT);
		cookie.pages_above =
			((code->p_vaddr + code->p_filesz - 1) >> HEAP_COOKIE_PAGE_SHIFT) - page;
	}
	return VECTOR_PUSH(&planner->plan->groups[group], (struct probe){ address, cookie.bits });
}

static bool returns_its_argument(const char *name)
{
	return name && (strcmp(name, "memset") == 0 || strcmp(name, "memcpy") == 0 ||
			strcmp(name, "memmove") == 0);
}

/* Probes the branches that lead to a return instruction, or failing that the instruction. */
static struct error *add_return(struct planner *planner, const struct function_code *code,
				const struct function_exit *exit, enum heap_role role,
				bool *all_known)
{
	early_exit_probes probes CLEANUP(vector_deinit) = { 0 };
	/* The outcome of these two is read from memory, which may be written after the branch. */
	if (exit->is_refused || (role != HEAP_POSIX_MEMALIGN && role != HEAP_STRDUP))
		TRY(find_early_exits(planner->binary, code, exit, &probes));
	if (exit->is_refused && (!probes.count || probes.items[0].lacks_result)) {
		*all_known = false;
		return NULL;
	}
	VECTOR_FOR_EACH(probe, &probes) {
		union heap_cookie cookie = { .role = HEAP_LAST_BRANCH };
		cookie.early_exit = probe->way.bits;
		TRY(add_probe(planner, GROUP_EXITS, probe->address, cookie));
	}
	return probes.count ? NULL
			    : add_probe(planner, GROUP_EXITS, exit->address,
					(union heap_cookie){ .role = HEAP_RETURN_INSTRUCTION });
}

static struct error *add_exits(struct planner *planner, const struct function_code *code,
			       enum heap_role role, bool *all_known)
{
	*all_known = code->understood;
	VECTOR_FOR_EACH(exit, &code->exits) {
		if (exit->kind == EXIT_RETURN) {
			TRY(add_return(planner, code, exit, role, all_known));
		} else if (exit->kind == EXIT_TAIL_CALL && !exit->is_refused &&
			   returns_its_argument(exit->callee)) {
			TRY(add_probe(planner, GROUP_EXITS, exit->address,
				      (union heap_cookie){ .role = HEAP_TAIL_CALL }));
		} else {
			/* Another allocator function's exit will end this call too. */
			*all_known &=
				exit->callee && allocator_function_find(exit->callee).function;
		}
	}
	return NULL;
}

/* How many of a function's arguments its entry probe reads. */
static unsigned arguments_read(enum heap_role role)
{
	switch (role) {
	case HEAP_CALLOC:
	case HEAP_MEMALIGN:
	case HEAP_REALLOC:
		return 2;
	case HEAP_POSIX_MEMALIGN:
	case HEAP_REALLOCARRAY:
	case HEAP_XALLOCX:
		return 3;
	default:
		return ROLE_HAS_EXIT(role) && ROLE_IS_FOR_MAPPINGS(role) ? 4 : 1;
	}
}

static struct error *add_function(struct planner *planner, const struct definition *definition)
{
	const struct elf_symbol *symbol = definition->symbol;
	enum heap_role role = definition->role;
	if (map_find(&planner->probed_functions, symbol->address))
		return NULL;
	bool takes_heap = definition->name.function && definition->name.function->takes_heap;
	struct function_code code CLEANUP(function_code_deinit) = { 0 };
	TRY(function_code_read(planner->binary, symbol->address, &code));
	uint64_t entry;
	TRY(find_late_entry(planner->binary, &code, arguments_read(role) + takes_heap, &entry));
	if (has_probe(planner->plan, GROUP_ENTRIES, entry))
		return NULL;
	planner->plan->has_allocator |= ROLE_ALLOCATES_OR_RELEASES(role);
	/* The loader's hook is a lone return, which is safe to probe since it is called directly.
	 */
	if ((code.is_refused || code.enters_too_late) && role != HEAP_LOADER)
		return VECTOR_PUSH(&planner->plan->unseen, symbol->name);

	/*
	 * A return probe costs a quarter of a probe on a return instruction. It is used only where
	 * the code is known never to throw, switch stacks or call back: in glibc's malloc family,
	 * and in musl, whose exits cannot be found since it has no CFI to say where functions end.
	 */
	bool all_exits_known = true;
	bool probes_return =
		ROLE_HAS_EXIT(role) && planner->return_probes_are_safe &&
		(planner->is_musl || (planner->is_glibc && !ROLE_IS_FOR_MAPPINGS(role)));
	if (probes_return) {
		TRY(add_probe(planner, GROUP_RETURNS, entry,
			      (union heap_cookie){ .role = HEAP_RETURNED }));
	} else if (ROLE_HAS_EXIT(role)) {
		TRY(add_exits(planner, &code, role, &all_exits_known));
		if (!code.understood && !code.exits.count) {
			planner->plan->needs_return_probes = planner->is_musl;
			return VECTOR_PUSH(&planner->plan->unseen, symbol->name);
		}
	}
	/* glibc's sized frees are not plain, since they go on to free. */
	bool is_sized_free = starts_with(symbol->name, "free_");
	union heap_cookie cookie = {
		.role = role,
		.is_plain =
			probes_return || (role == HEAP_FREE && planner->is_glibc && !is_sized_free),
		.exits_unknown = !all_exits_known,
		.takes_heap = takes_heap,
	};
	TRY(map_set(&planner->probed_functions, symbol->address, 0));
	return add_probe(planner, GROUP_ENTRIES, entry, cookie);
}

/*
 * A program may have the C++ library linked in. If its delete only jumps to another module's
 * free, then whatever its new returns has come from that module, which has probes of its own.
 */
static struct error *notice_forwarding(struct planner *planner, const struct elf_symbol *symbols,
				       size_t count)
{
	for (size_t index = 0; index < count && !planner->operators_forward; index++) {
		if (strcmp(symbols[index].name, "_ZdlPv") != 0)
			continue;
		struct function_code code CLEANUP(function_code_deinit) = { 0 };
		TRY(function_code_read(planner->binary, symbols[index].address, &code));
		planner->operators_forward =
			code.stands_for && strcmp(code.stands_for, "free") == 0;
	}
	return NULL;
}

/* musl's soname differs between distributions, but it always exports its loader's last stage. */
static bool is_musl(const struct elf_symbol *symbols, size_t count)
{
	for (size_t index = 0; index < count; index++) {
		if (strcmp(symbols[index].name, "__dls3") == 0)
			return true;
	}
	return false;
}

static struct error *add_all(struct planner *planner)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(planner->binary->elf, &symbols, &count));
	planner->is_musl = is_musl(symbols, count);
	TRY(notice_forwarding(planner, symbols, count));
	VECTOR(struct definition) found CLEANUP(vector_deinit) = { 0 };
	for (size_t index = 0; index < count; index++) {
		struct definition definition;
		if (!recognise(&symbols[index], &definition))
			continue;
		if (definition.name.function)
			allocator_evidence_add(&planner->evidence, definition.name,
					       symbols[index].local);
		TRY(VECTOR_PUSH(&found, definition));
	}
	for (size_t turn = 0; turn < ARRAY_LENGTH(attach_order); turn++) {
		VECTOR_FOR_EACH(definition, &found) {
			if (definition->role == attach_order[turn] &&
			    is_wanted(planner, definition))
				TRY(add_function(planner, definition));
		}
	}
	return NULL;
}

struct error *heap_plan_create(struct binary *binary, bool return_probes_are_safe,
			       struct heap_plan **plan)
{
	struct heap_plan *created AUTO(heap_plan_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	const char *soname = elf_file_soname(binary->elf);
	struct planner planner = {
		.binary = binary,
		.plan = created,
		.is_glibc = strcmp(soname, "libc.so.6") == 0,
		.operators_forward =
			starts_with(soname, "libstdc++.") || starts_with(soname, "libc++"),
		.is_loader = starts_with(soname, "ld-linux"),
		.is_static = !soname[0] && !elf_file_segment(binary->elf, PT_INTERP) &&
			     elf_file_header(binary->elf)->e_entry,
		.return_probes_are_safe = return_probes_are_safe,
	};
	struct error *error = binary->descriptor >= 0 ? add_all(&planner) : NULL;
	map_deinit(&planner.probed_functions);
	TRY(error);
	*plan = TAKE(created);
	return NULL;
}

void heap_plan_destroy(struct heap_plan *plan)
{
	for (int group = 0; plan && group < GROUP_COUNT; group++)
		vector_deinit(&plan->groups[group]);
	if (plan)
		vector_deinit(&plan->unseen);
	free(plan);
}
