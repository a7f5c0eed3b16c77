#include "recorder/agent/hooks/patching.h"

#include "common/starts_with.h"
#include "recorder/agent/calls/patched_calls.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/hooks/file_tables.h"
#include "recorder/agent/hooks/next.h"
#include "recorder/agent/hooks/patch_warnings.h"
#include "recorder/agent/own_status.h"
#include "recorder/agent/patches/policy.h"

enum { MAX_PATCHED_MODULES = 64, MAX_PROVIDERS = 8 };

/* This is too large for the target's stack. */
static struct survey survey;

/* The patches of a module beyond these are never unmapped. */
static struct {
	const struct link_map *map;
	struct patch_area area;
} patched[MAX_PATCHED_MODULES];

/* libc, and the libraries of the program's start whose allocator functions the agent interposes. */
static const struct link_map *providers[MAX_PROVIDERS];
static size_t provider_count;
static bool is_provider;

static bool is_the_loaded_file(const struct module_file *file, const struct link_map *map)
{
	const Elf64_Phdr *dynamic =
		module_file_segment(file, PT_DYNAMIC, (uintptr_t)map->l_ld - map->l_addr);
	if (!dynamic || map->l_addr + dynamic->p_vaddr != (uintptr_t)map->l_ld)
		return false;
	size_t size = (const uint8_t *)(file->segments + file->segment_count) - file->bytes;
	for (size_t index = 0; index < file->segment_count; index++) {
		const Elf64_Phdr *segment = &file->segments[index];
		if (segment->p_type == PT_LOAD && !segment->p_offset && segment->p_flags & PF_R &&
		    size <= segment->p_filesz)
			return memcmp(file->bytes, (void *)(map->l_addr + segment->p_vaddr),
				      size) == 0;
	}
	return true;
}

static bool open_if_loaded(struct loaded_module *module, const struct link_map *map,
			   const char *path)
{
	if (!path || !module_file_open(&module->file, path))
		return false;
	module->bias = map->l_addr;
	module->may_be_guarded = &__libc_single_threaded; /* Both came with glibc 2.32. */
	if (is_the_loaded_file(&module->file, map))
		return true;
	module_file_close(&module->file);
	return false;
}

/* False unless the module's file can be read, and is the one that was loaded. */
static bool loaded_module_open(struct loaded_module *module, const struct link_map *map,
			       enum module_role role)
{
	if (role != ROLE_PROGRAM)
		return open_if_loaded(module, map, map->l_name);
	/* Where the loader was run as a command, the first is the loader's own file. */
	return open_if_loaded(module, map, "/proc/self/exe") ||
	       open_if_loaded(module, map, session.host.arguments[0]) ||
	       open_if_loaded(module, map, (const char *)getauxval(AT_EXECFN));
}

static enum obstacle inspect_policy(void)
{
	return policy_inspect(session.settings.tried_filters);
}

static const char *file_name(const char *path)
{
	const char *name = path;
	for (; *path; path++)
		name = *path == '/' ? path + 1 : name;
	return name;
}

static bool is_libc(const struct link_map *map)
{
	const char *name = file_name(map->l_name);
	return starts_with(name, "libc.so") || starts_with(name, "libc-2.");
}

bool patching_is_provider(const char *path)
{
	for (size_t index = 0; index < provider_count; index++) {
		if (strcmp(file_name(path), file_name(providers[index]->l_name)) == 0)
			return true;
	}
	return false;
}

static bool is_interposed(const struct survey *asking, const struct definition *definition)
{
#define SYMBOL_OF(name, symbol, ...) [NEXT_##name] = #symbol,
	static const char *const symbols[] = { ALLOCATOR_FUNCTIONS(SYMBOL_OF) };

	const struct allocator_function *function = definition->name.function;
	/* A library's own mmap is found by the hook, as its malloc is. */
	if (allocator_function_is_for_mappings(function))
		return true;
	for (size_t which = 0; which < ARRAY_LENGTH(symbols); which++) {
		if ((uintptr_t)next_entry[which] == asking->bias + definition->address &&
		    !definition->name.prefix_length && strcmp(symbols[which], function->name) == 0)
			return is_provider = true;
	}
	return false;
}

static void run_survey(const struct loaded_module *module, const struct link_map *map,
		       bool interposes)
{
	survey.file = &module->file;
	survey.may_move_calls = !thunk_has_shadow_stack();
	survey.is_libc = is_libc(map);
	survey.is_interposed = interposes ? is_interposed : NULL;
	survey.bias = module->bias;
	survey_run(&survey);
}

static void patched_call(struct entry_state *state)
{
	const struct allocator_function *function = state->site->function;
	if (UNLIKELY(!session.active))
		state->destination = state->site->original;
	else if (function->signature == SIGNATURE_FREE &&
		 !modules_allow_free(&self.thread, &state->frame, state->arguments[0]))
		state->destination = 0;
	else if (patched_call_make(&self, state, (struct screening){ 0 }) &&
		 UNLIKELY(function->is_slow_path))
		warn_of_inlined_allocator(state->frame.return_address);
}

static struct patch *add_patch(struct patch_area *area, const struct definition *definition)
{
	return patch_area_add(area, (struct site){
					    .handle = patched_call,
					    .entry = survey.bias + definition->address,
					    .function = definition->name.function,
				    });
}

static enum obstacle prepare_patches(struct patch_area *area, const struct loaded_module *module)
{
	enum obstacle obstacle =
		patch_area_init(area, module, survey_count(&survey, VERDICT_PATCH));
	for (size_t index = 0; !obstacle && index < survey.count; index++) {
		const struct definition *definition = &survey.definitions[index];
		if (definition->verdict == VERDICT_PATCH)
			obstacle = patch_take_entry(add_patch(area, definition), module,
						    definition->displaced);
	}
	return obstacle ?: patch_area_seal(area);
}

/* Each patch that is in place turns its definition's verdict into VERDICT_NEEDLESS. */
static enum obstacle apply_patches(const struct patch_area *area,
				   const struct loaded_module *module)
{
	const struct patch *patch = area->patches;
	for (size_t index = 0; index < survey.count; index++) {
		if (survey.definitions[index].verdict != VERDICT_PATCH)
			continue;
		enum obstacle obstacle = patch_apply(patch, module);
		if (obstacle)
			return obstacle;
		survey.definitions[index].verdict = VERDICT_NEEDLESS;
		for (size_t which = 0; which < NEXT_COUNT; which++) {
			if ((uintptr_t)next[which] == patch->site.entry)
				STORE(next[which], (void *)patch->site.original);
		}
		patch++;
	}
	return OBSTACLE_NONE;
}

static bool has_other_threads(void)
{
	if (session_is_single_threaded())
		return false;
	struct status_field threads = { "Threads", UINT64_MAX };
	own_status_read(&threads, 1);
	return threads.value != 1;
}

/* Whether the loader writes addresses into the module's code. */
static bool has_text_relocations(const struct link_map *map)
{
	const Elf64_Dyn *flags = dynamic_entry(map, DT_FLAGS);
	return dynamic_entry(map, DT_TEXTREL) || (flags && flags->d_un.d_val & DF_TEXTREL);
}

static enum obstacle patch_entries(const struct loaded_module *module, const struct link_map *map,
				   bool may_have_run)
{
	enum obstacle obstacle = inspect_policy();
	if (obstacle)
		return obstacle;
	if (session.settings.counts_allocator)
		return OBSTACLE_PATCH_COUNTED;
	if (!may_have_run && has_text_relocations(map))
		return OBSTACLE_PATCH_UNMOVABLE;
	if (may_have_run && has_other_threads())
		return OBSTACLE_PATCH_THREADS;
	struct patch_area area = { 0 };
	obstacle = prepare_patches(&area, module);
	if (obstacle) {
		patch_area_deinit(&area);
		return obstacle;
	}
	for (size_t index = 0; index < MAX_PATCHED_MODULES; index++) {
		if (!patched[index].map) {
			patched[index].map = map;
			patched[index].area = area;
			break;
		}
	}
	return apply_patches(&area, module);
}

void patching_patch_module(const struct link_map *map, enum module_role role, bool may_have_run)
{
	const char *path = role == ROLE_PROGRAM ? NULL : map->l_name;
	struct loaded_module module = { 0 };
	is_provider = role == ROLE_LIBRARY && is_libc(map);
	if (is_provider) {
		/* The hooks cover libc, and its other names are for those who wrap it. */
	} else if (loaded_module_open(&module, map, role)) {
		file_tables_add(&module, map);
		run_survey(&module, map, role == ROLE_LIBRARY);
		warn_of_verdict(&survey, VERDICT_UNMOVABLE, path, OBSTACLE_PATCH_UNMOVABLE);
		if (survey_count(&survey, VERDICT_PATCH))
			warn_of_verdict(&survey, VERDICT_PATCH, path,
					patch_entries(&module, map, may_have_run));
		if (survey.overflows)
			warn_of("the calls of further allocator functions in ", path,
				OBSTACLE_PATCH_NO_ROOM);
		module_file_close(&module.file);
	} else {
		warn_of("the calls of any allocator that is built into ", path,
			module.file.lacks_room ? OBSTACLE_PATCH_TOO_LARGE
					       : OBSTACLE_PATCH_UNREADABLE);
	}
	if (is_provider && provider_count < MAX_PROVIDERS)
		providers[provider_count++] = map;
}

void patching_forget_unloaded(bool (*is_loaded)(const struct link_map *map))
{
	file_tables_forget_unloaded(is_loaded);
	for (size_t index = 0; index < MAX_PATCHED_MODULES; index++) {
		if (patched[index].map && !is_loaded(patched[index].map)) {
			patched[index].map = NULL;
			patch_area_deinit(&patched[index].area);
		}
	}
}

enum obstacle patching_watch(const struct link_map *map, uintptr_t function,
			     void (*handle)(struct entry_state *state))
{
	enum obstacle obstacle = inspect_policy();
	struct loaded_module module;
	if (obstacle || !loaded_module_open(&module, map, ROLE_LIBRARY))
		return obstacle ?: OBSTACLE_PATCH_UNREADABLE;
	struct patch_area area = { 0 };
	struct displaced displaced;
	obstacle = relocator_inspect(module_file_code(&module.file, function - module.bias),
				     FUNCTION_ALIGNMENT, false, &displaced) &&
				   patch_is_atomic(function, displaced)
			   ? patch_area_init(&area, &module, 1)
			   : OBSTACLE_PATCH_UNMOVABLE;
	if (!obstacle) {
		struct patch *patch =
			patch_area_add(&area, (struct site){ .handle = handle, .entry = function });
		obstacle = patch_take_entry(patch, &module, displaced);
		obstacle = obstacle ?: patch_area_seal(&area);
		obstacle = obstacle ?: patch_apply(patch, &module);
	}
	if (obstacle)
		patch_area_deinit(&area);
	module_file_close(&module.file);
	return obstacle;
}

static enum obstacle redirect_table(const struct patch_area *area,
				    const struct loaded_module *module, size_t section)
{
	struct symbol_table table = module_file_symbols(&module->file, section);
	enum obstacle obstacle = OBSTACLE_NONE;
	for (size_t index = 0; !obstacle && index < table.count; index++) {
		const struct patch *patch =
			patch_area_find(area, module->bias + table.symbols[index].st_value);
		if (patch && allocator_function_find(symbol_table_name(&table, index)).function)
			obstacle = patch_redirect_symbol(patch, module,
							 module->file.sections[section].sh_addr +
								 index * sizeof(Elf64_Sym));
	}
	return obstacle;
}

static enum obstacle redirect_module(const struct loaded_module *module, const struct link_map *map)
{
	run_survey(module, map, false);
	size_t count =
		survey_count(&survey, VERDICT_PATCH) + survey_count(&survey, VERDICT_UNMOVABLE);
	if (!count)
		return OBSTACLE_NONE;
	struct patch_area area = { 0 };
	enum obstacle obstacle = patch_area_init(&area, module, count);
	for (size_t index = 0; !obstacle && index < survey.count; index++) {
		enum verdict verdict = survey.definitions[index].verdict;
		if (verdict == VERDICT_PATCH || verdict == VERDICT_UNMOVABLE)
			add_patch(&area, &survey.definitions[index]);
	}
	obstacle = obstacle ?: patch_area_seal(&area);
	if (obstacle)
		patch_area_deinit(&area);
	for (size_t section = 0; !obstacle && section < module->file.section_count; section++) {
		if (module->file.sections[section].sh_type == SHT_DYNSYM)
			obstacle = redirect_table(&area, module, section);
	}
	return obstacle;
}

enum obstacle patching_redirect_symbols(void)
{
	enum obstacle obstacle = inspect_policy();
	for (size_t index = 0; !obstacle && index < provider_count; index++) {
		struct loaded_module module;
		if (!loaded_module_open(&module, providers[index], ROLE_LIBRARY))
			return OBSTACLE_PATCH_UNREADABLE;
		obstacle = redirect_module(&module, providers[index]);
		module_file_close(&module.file);
	}
	return obstacle;
}
