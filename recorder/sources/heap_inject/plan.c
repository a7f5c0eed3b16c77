#include "recorder/sources/heap_inject/plan.h"

#include "common/starts_with.h"
#include "recorder/agent/patches/survey.h"
#include "recorder/system/path_text.h"
#include "recorder/uprobes/attach.h"

/* The functions of the C library and its loader that are patched besides the allocator's. */
static const struct other_function {
	const char *name;
	enum hook hook;
	bool is_needed; /* or else the recorder finds out later what it would have told */
	const char *rather; /* a function that it calls, and which is patched in its place */
} others[] = {
	{ "_dl_find_object", HOOK_FIND_OBJECT, true, NULL },
	{ "dl_iterate_phdr", HOOK_ITERATE_MODULES, true, NULL },
	{ "shmat", HOOK_SHMAT, true, NULL },
	{ "shmdt", HOOK_SHMDT, true, NULL },
	{ "prctl", HOOK_PRCTL, true, NULL },
	{ "syscall", HOOK_SYSCALL, true, NULL },
	{ "_Fork", HOOK_FORK, false, NULL },
	{ "fork", HOOK_FORK, false, "_Fork" },
	{ "execve", HOOK_EXECVE, false, NULL },
	{ "execveat", HOOK_EXECVEAT, false, NULL },
	{ "fexecve", HOOK_FEXECVE, false, NULL },
	{ "_Exit", HOOK_EXIT, false, NULL },
	{ "_exit", HOOK_EXIT, false, "_Exit" },
	{ "pthread_setname_np", HOOK_NAME_THREAD, false, NULL },
	{ "_dl_debug_state", HOOK_LOADER, false, NULL },
};

struct planner {
	struct patch_plan *plan;
	const struct module_file *file;
	bool may_patch;
	bool may_move_calls;
	bool is_glibc;
};

static const struct other_function *find_other(const char *name)
{
	for (size_t index = 0; index < ARRAY_LENGTH(others); index++) {
		if (strcmp(name, others[index].name) == 0)
			return &others[index];
	}
	return NULL;
}

bool is_ever_patched(const char *name)
{
	return allocator_function_find(name).function || starts_with(name, "operator ") ||
	       find_other(name);
}

static struct planned_patch *find_patch(const struct patch_plan *plan, uint64_t address)
{
	VECTOR_FOR_EACH(patch, &plan->patches) {
		if (patch->address == address)
			return patch;
	}
	return NULL;
}

static void name_unmovable(struct patch_plan *plan, const char *name)
{
	size_t length = strlen(plan->unmovable);
	if (length + strlen(name) + sizeof(", ") <= sizeof(plan->unmovable))
		sprintf(plan->unmovable + length, "%s%s", length ? ", " : "", name);
}

/* A jump that lay on two pages could be left half written by a recorder that is killed. */
static struct error *add_patch(struct planner *planner, const char *name, bool is_needed,
			       struct planned_patch patch)
{
	struct code_bytes code = module_file_code(planner->file, patch.address);
	if (find_patch(planner->plan, patch.address))
		return NULL;
	if (!planner->may_patch ||
	    !relocator_inspect(code, patch.size, planner->may_move_calls, &patch.displaced) ||
	    (patch.address + patch.displaced.offset) % page_size() > page_size() - JUMP_SIZE) {
		if (is_needed)
			name_unmovable(planner->plan, name);
		return NULL;
	}
	memcpy(patch.code, code.bytes, MIN(code.size, sizeof(patch.code)));
	return VECTOR_PUSH(&planner->plan->patches, patch);
}

static struct error *add_allocator(struct planner *planner, bool is_libc)
{
	struct survey *survey AUTO_FREE = NULL;
	TRY_ALLOCATE(survey, 1);
	survey->file = planner->file;
	survey->may_move_calls = true;
	survey->is_libc = is_libc;
	survey_run(survey);
	for (const struct definition *definition = survey->definitions;
	     definition < survey->definitions + survey->count; definition++) {
		const struct allocator_function *function = definition->name.function;
		if (definition->verdict == VERDICT_NEEDLESS)
			continue;
		enum hook hook = HOOK_ALLOCATOR;
		if (planner->is_glibc && strcmp(function->name, "malloc") == 0)
			hook = HOOK_GLIBC_MALLOC;
		if (planner->is_glibc && function->signature == SIGNATURE_FREE &&
		    !starts_with(function->name, "free_"))
			hook = HOOK_GLIBC_FREE;
		planner->plan->has_allocator = true;
		TRY(add_patch(planner, definition->symbol, !function->is_slow_path,
			      (struct planned_patch){ definition->address, definition->size, hook,
						      .function = function }));
	}
	if (survey->overflows)
		name_unmovable(planner->plan, "further functions");
	return NULL;
}

/* 0 unless the file defines it. */
static uint64_t address_of(const struct module_file *file, const char *name)
{
	for (size_t section = 0; section < file->section_count; section++) {
		struct symbol_table table = module_file_symbols(file, section);
		for (size_t index = 0; index < table.count; index++) {
			if (table.symbols[index].st_shndx != SHN_UNDEF &&
			    strcmp(symbol_table_name(&table, index), name) == 0)
				return table.symbols[index].st_value;
		}
	}
	return 0;
}

static struct error *add_others(struct planner *planner, const struct symbol_table *table)
{
	for (size_t index = 0; index < table->count; index++) {
		const Elf64_Sym *symbol = &table->symbols[index];
		const char *name = symbol_table_name(table, index);
		const struct other_function *other = find_other(name);
		if (symbol->st_shndx == SHN_UNDEF)
			continue;
		if (strcmp(name, "__libc_single_threaded") == 0)
			planner->plan->single_threaded = symbol->st_value;
		if (other && !(other->rather && address_of(planner->file, other->rather)) &&
		    ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
			TRY(add_patch(planner, name, other->is_needed,
				      (struct planned_patch){ symbol->st_value, symbol->st_size,
							      .hook = other->hook }));
	}
	return NULL;
}

/* Of two functions, the one with more to do is the one that may end in a jump to the other. */
static uint32_t complexity(const struct allocator_function *function)
{
	static const uint8_t steps[SIGNATURE_MREMAP + 1] = {
		[SIGNATURE_MALLOC] = 1,		[SIGNATURE_CALLOC] = 2,
		[SIGNATURE_MEMALIGN] = 2,	[SIGNATURE_ALIGNED_NEW] = 2,
		[SIGNATURE_REALLOC] = 3,	[SIGNATURE_VALLOC] = 3,
		[SIGNATURE_POSIX_MEMALIGN] = 3, [SIGNATURE_REALLOCARRAY] = 4,
	};

	if (function->is_slow_path)
		return 0;
	bool wraps = function->family == FAMILY_CXX || function->is_wrapper_in_redis;
	return 8 * steps[function->signature] + 2 * wraps + !function->takes_heap;
}

/* Jumps through helpers are not followed, so a function's signature ranks it too. */
static uint32_t rank_of(const struct planner *planner, const struct planned_patch *patch, int depth)
{
	enum { ABOVE_ANY_SIGNATURE = 64, DEEPEST = 8 };

	uint32_t rank = complexity(patch->function);
	struct code_bytes code = module_file_code(planner->file, patch->address);
	struct instruction jump;
	for (size_t at = 0; at < patch->size && instruction_decode(code, at, &jump);
	     at += jump.length) {
		if (jump.flow < FLOW_JUMP || jump.flow == FLOW_INDIRECT_CALL || !jump.target ||
		    jump.target - patch->address < patch->size)
			continue;
		const char *name = module_file_import(planner->file, &jump);
		const struct allocator_function *import = allocator_function_find(name).function;
		/* A library calls even its own exported functions through the PLT. */
		const struct planned_patch *callee = find_patch(
			planner->plan, import ? address_of(planner->file, name) : jump.target);
		if (callee && callee != patch && callee->function && depth < DEEPEST)
			rank = MAX(rank, rank_of(planner, callee, depth + 1) + 1);
		else if (import)
			rank = MAX(rank, complexity(import) + ABOVE_ANY_SIGNATURE);
	}
	return rank;
}

/* The loader writes into such code, and would miss the instructions that a patch has moved. */
static bool has_text_relocations(const struct binary *binary)
{
	const GElf_Phdr *segment = elf_file_segment(binary->elf, PT_DYNAMIC);
	struct cursor entries = elf_file_read(binary->elf, segment ? segment->p_vaddr : 0,
					      segment ? segment->p_filesz : 0);
	while (cursor_left(&entries) >= sizeof(Elf64_Dyn)) {
		uint64_t tag = cursor_unsigned(&entries, 8);
		uint64_t value = cursor_unsigned(&entries, 8);
		if (tag == DT_TEXTREL || (tag == DT_FLAGS && value & DF_TEXTREL))
			return true;
	}
	return false;
}

static struct error *add_all(struct planner *planner, const struct binary *binary)
{
	static int may_move_calls = -1;

	if (may_move_calls < 0)
		may_move_calls = !may_have_shadow_stacks();
	const char *soname = elf_file_soname(binary->elf);
	bool is_loader = starts_with(soname, "ld-linux");
	bool is_static = !soname[0] && !elf_file_segment(binary->elf, PT_INTERP) &&
			 elf_file_header(binary->elf)->e_entry;
	bool is_libc = is_static || starts_with(soname, "libc.") || starts_with(soname, "ld-musl");
	planner->is_glibc = strcmp(soname, "libc.so.6") == 0;
	planner->may_patch = !has_text_relocations(binary);
	planner->may_move_calls = may_move_calls;
	/* The loader's own malloc serves nothing else. */
	if (!is_loader)
		TRY(add_allocator(planner, is_libc));
	bool has_others = is_libc || is_loader || starts_with(soname, "libpthread.");
	for (size_t section = 0; has_others && section < planner->file->section_count; section++) {
		struct symbol_table table = module_file_symbols(planner->file, section);
		TRY(add_others(planner, &table));
	}
	VECTOR_FOR_EACH(patch, &planner->plan->patches)
		patch->rank = patch->function ? rank_of(planner, patch, 0) : 0;
	return NULL;
}

static void describe_segments(struct patch_plan *plan, const struct binary *binary)
{
	const GElf_Ehdr *header = elf_file_header(binary->elf);
	bool is_loaded = false;
	for (int index = 0; index < header->e_phnum; index++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf_file_handle(binary->elf), index, &segment) ||
		    segment.p_type != PT_LOAD)
			continue;
		if (segment.p_flags & PF_X)
			plan->code_end = segment.p_vaddr + segment.p_memsz;
		uint64_t loaded = roundup(segment.p_offset + segment.p_filesz, page_size());
		if (!is_loaded && segment.p_offset <= header->e_phoff && header->e_phoff < loaded) {
			plan->segments = segment.p_vaddr + header->e_phoff - segment.p_offset;
			is_loaded = true;
		}
	}
	size_t count = 0;
	const Elf64_Phdr *segments = elf64_getphdr(elf_file_handle(binary->elf));
	if (!is_loaded || !segments || elf_getphdrnum(elf_file_handle(binary->elf), &count) != 0)
		return;
	plan->segment_count = count;
	plan->checksum = segments_checksum(segments, count * sizeof(*segments));
}

static struct error *find_clock(struct patch_plan *plan, const struct binary *vdso)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(vdso->elf, &symbols, &count));
	for (size_t index = 0; index < count; index++) {
		if (strcmp(symbols[index].name, MACHINE_VDSO_CLOCK) == 0)
			plan->clock_gettime = symbols[index].address;
	}
	return NULL;
}

struct error *patch_plan_create(struct binary *binary, struct patch_plan **plan)
{
	struct patch_plan *created AUTO(patch_plan_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	describe_segments(created, binary);
	struct module_file file;
	if (binary->descriptor < 0) {
		TRY(find_clock(created, binary));
	} else if (module_file_open(&file,
				    path_printf("/proc/self/fd/%d", binary->descriptor).text)) {
		struct error *error = add_all(&(struct planner){ created, .file = &file }, binary);
		module_file_close(&file);
		TRY(error);
	}
	*plan = TAKE(created);
	return NULL;
}

void patch_plan_destroy(struct patch_plan *plan)
{
	if (plan)
		vector_deinit(&plan->patches);
	free(plan);
}
