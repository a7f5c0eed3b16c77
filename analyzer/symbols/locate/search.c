#include "analyzer/symbols/locate/search.h"

#include <limits.h>
#include <zlib.h>

#include "analyzer/symbols/locate/folder_index.h"
#include "common/string_printf.h"
#include "common/units.h"

void module_files_deinit(struct module_files *files)
{
	VECTOR_FOR_EACH(file, &files->opened)
		debug_file_destroy(*file);
	vector_deinit(&files->opened);
	error_destroy(files->problem);
	*files = (struct module_files){ .module = files->module };
}

void path_choices_deinit(path_choices *choices)
{
	VECTOR_FOR_EACH(choice, choices)
		free(choice->path);
	vector_deinit(choices);
}

PRINTF_LIKE(3, 4)
static struct error *add_choice(path_choices *choices, const char *root, const char *format, ...)
{
	char *path AUTO_FREE = FORMATTED(format);
	TRY_MEMORY(path);
	return VECTOR_PUSH(choices, (struct path_choice){ root, TAKE(path) });
}

/* Adds a path of the recorded machine: first inside the sysroot, then on this machine. */
#define ADD_SYSTEM_CHOICE(choices, search, ...)                                                    \
	(((search)->sysroot ? add_choice(choices, (search)->sysroot, __VA_ARGS__) : NULL)          \
		 ?: add_choice(choices, NULL, __VA_ARGS__))

/* Returns the length of a path's folder with its slash, for use with "%.*s". */
static int folder_length(const char *path)
{
	return basename(path) - path;
}

/* An id comes from a trace and goes into paths and URLs, so it must be plain hexadecimal. */
static bool is_build_id(const char *id)
{
	size_t length = strspn(id, "0123456789abcdef");
	return length >= 4 && length % 2 == 0 && !id[length];
}

static struct error *add_folder_choices(const struct search *search, const char *id,
					path_choices *choices)
{
	for (size_t index = 0; index < search->folder_count; index++) {
		const char *folder = search->folders[index];
		TRY(add_choice(choices, NULL, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2));
		TRY(add_choice(choices, NULL, "%s/.build-id/%.2s/%s", folder, id, id + 2));
	}
	struct cursor index = cursor_over(search->index.bytes, search->index.size);
	for (const char *path; (path = folder_index_next(&index, id));)
		TRY(add_choice(choices, NULL, "%s", path));
	return NULL;
}

static struct error *add_system_choices(const struct search *search, const char *id,
					path_choices *choices)
{
	return ADD_SYSTEM_CHOICE(choices, search, SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
				 id, id + 2);
}

static struct error *add_kernel_choices(const struct search *search, path_choices *choices)
{
	static const char *const patterns[] = {
		SYSTEM_DEBUG_FOLDER "/boot/vmlinux-%s",
		SYSTEM_DEBUG_FOLDER "/lib/modules/%s/vmlinux",
		"/lib/modules/%s/build/vmlinux",
		"/boot/vmlinux-%s",
	};
	for (size_t index = 0; index < ARRAY_LENGTH(patterns); index++)
		TRY(ADD_SYSTEM_CHOICE(choices, search, patterns[index], search->kernel_release));
	return NULL;
}

/* Debian's debug package has no .build-id links for kernel modules, so they are sought by name. */
static struct error *add_kernel_module_choices(const struct search *search, const char *name,
					       path_choices *choices)
{
	path_choices folders CLEANUP(path_choices_deinit) = { 0 };
	TRY(ADD_SYSTEM_CHOICE(&folders, search, SYSTEM_DEBUG_FOLDER "/lib/modules/%s",
			      search->kernel_release));
	TRY(ADD_SYSTEM_CHOICE(&folders, search, "/lib/modules/%s", search->kernel_release));
	struct buffer paths CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(folder, &folders) {
		char joined[PATH_MAX];
		snprintf(joined, sizeof(joined), "%s%s", folder->root ?: "", folder->path);
		folder_find_kernel_module(joined, name, &paths);
	}
	for (struct cursor rest = cursor_over(paths.bytes, paths.size); cursor_left(&rest);)
		TRY(add_choice(choices, NULL, "%s", cursor_string(&rest)));
	return buffer_check(&paths);
}

static void note_problem(struct module_files *files, struct error *problem)
{
	if (files->problem)
		error_destroy(problem);
	else
		files->problem = problem;
}

/* Returns the file if it exists and has this build id, or else NULL. `files` owns it. */
static struct debug_file *open_matching(struct module_files *files,
					const struct path_choice *choice, const char *id)
{
	struct debug_file *file AUTO(debug_file_destroy) = NULL;
	struct error *error = debug_file_open(choice->root, choice->path, &file);
	if (file && strcmp(debug_file_id(file), id) != 0)
		error = error_create("%s is another build (build id %s, not %s)", file->path,
				     debug_file_id(file)[0] ? debug_file_id(file) : "none",
				     id[0] ? id : "none");
	else if (file)
		error = VECTOR_PUSH(&files->opened, file);
	if (!error)
		return TAKE(file);
	note_problem(files, error);
	return NULL;
}

static void assign_roles(struct module_files *files, struct debug_file *file)
{
	if (!file)
		return;
	if (debug_file_has(file, ".debug_info"))
		files->dwarf = file;
	/* A binary may be partly stripped, so the table of a file with DWARF is preferred. */
	if (debug_file_has(file, ".symtab") && (!files->symbol_table || files->dwarf))
		files->symbol_table = file;
	if (debug_file_has(file, ".gnu_debugdata"))
		files->mini_symbols = file;
	if (!files->go && elf_file_is_go(file->elf) && debug_file_has(file, ".noptrdata"))
		files->go = file;
}

/* Tries the choices in order until one has DWARF, and empties the list. */
static void try_choices(struct module_files *files, path_choices *choices)
{
	VECTOR_FOR_EACH(choice, choices) {
		if (!files->dwarf)
			assign_roles(files, open_matching(files, choice, files->module.build_id));
	}
	path_choices_deinit(choices);
}

/* Without a build id, only a file's age tells that it is the one that ran. */
static bool unchanged_since_recording(const struct search *search, const struct debug_file *file)
{
	const struct timespec *change = &file->status.st_ctim;
	return change->tv_sec * SECOND + change->tv_nsec < search->recorded_here_at;
}

static struct error *try_recorded_path(const struct search *search, struct module_files *files)
{
	const struct module_identity *module = &files->module;
	if (module->kind != MODULE_FILE || module->path[0] != '/')
		return NULL;
	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	TRY(ADD_SYSTEM_CHOICE(&choices, search, "%s", module->path));
	VECTOR_FOR_EACH(choice, &choices) {
		struct debug_file *file =
			files->dwarf ? NULL : open_matching(files, choice, module->build_id);
		if (file && !module->build_id[0] && !unchanged_since_recording(search, file)) {
			note_problem(files,
				     error_create("%s has no build id, and may have changed since "
						  "the recording: link it with -Wl,--build-id",
						  file->path));
		} else if (file) {
			files->binary = files->binary ?: file;
			assign_roles(files, file);
		}
	}
	return NULL;
}

static struct error *try_debug_link(const struct search *search, struct module_files *files)
{
	struct cursor link = { 0 };
	if (files->binary && !files->dwarf)
		error_destroy(debug_file_section(files->binary, ".gnu_debuglink", &link));
	const char *name = cursor_string(&link);
	cursor_slice(&link, -(strlen(name) + 1) % 4);
	uint32_t checksum = cursor_unsigned(&link, 4);
	if (link.failed)
		return NULL;

	const char *path = files->module.path;
	int folder = folder_length(path);
	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	for (size_t index = 0; index < search->folder_count; index++)
		TRY(add_choice(&choices, NULL, "%s/%s", search->folders[index], name));
	TRY(ADD_SYSTEM_CHOICE(&choices, search, "%.*s%s", folder, path, name));
	TRY(ADD_SYSTEM_CHOICE(&choices, search, "%.*s.debug/%s", folder, path, name));
	TRY(ADD_SYSTEM_CHOICE(&choices, search, SYSTEM_DEBUG_FOLDER "%.*s%s", folder, path, name));
	VECTOR_FOR_EACH(choice, &choices) {
		struct debug_file *file =
			files->dwarf ? NULL : open_matching(files, choice, files->module.build_id);
		if (!file || strcmp(file->real_path, files->binary->real_path) == 0)
			continue;
		if (files->module.build_id[0] ||
		    crc32_z(0, file->image, file->status.st_size) == checksum)
			assign_roles(files, file);
		else
			note_problem(files,
				     error_create("%s is another build (its checksum differs)",
						  file->path));
	}
	return NULL;
}

static struct error *add_server_choice(struct servers *servers, const char *id,
				       path_choices *choices)
{
	char *path AUTO_FREE = servers ? servers_fetch(servers, id) : NULL;
	return path ? add_choice(choices, NULL, "%s", path) : NULL;
}

struct error *search_module(const struct search *search, struct servers *servers,
			    struct module_files *files)
{
	const struct module_identity *module = &files->module;
	const char *id = module->build_id;
	if (!id[0])
		return try_recorded_path(search, files) ?: try_debug_link(search, files);
	if (!is_build_id(id))
		return NULL;

	/* --debug-dir comes first, so that a file there can stand in for a damaged one. */
	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	TRY(add_folder_choices(search, id, &choices));
	try_choices(files, &choices);
	TRY(try_recorded_path(search, files));
	TRY(add_system_choices(search, id, &choices));
	if (module->kind == MODULE_KERNEL)
		TRY(add_kernel_choices(search, &choices));
	else if (module->kind == MODULE_KERNEL_MODULE)
		TRY(add_kernel_module_choices(search, basename(module->path), &choices));
	else if (module->path[0] == '/')
		TRY(ADD_SYSTEM_CHOICE(&choices, search, SYSTEM_DEBUG_FOLDER "%s.debug",
				      module->path));
	try_choices(files, &choices);
	TRY(try_debug_link(search, files));
	if (!files->dwarf)
		TRY(add_server_choice(servers, id, &choices));
	try_choices(files, &choices);
	return NULL;
}

struct error *search_dwz_file(const struct search *search, struct servers *servers,
			      struct module_files *files)
{
	struct dwz_link link = debug_file_dwz_link(files->dwarf);
	if (!link.path)
		return NULL;
	if (!is_build_id(link.id))
		return error_create("%s is damaged: its link to a dwz file has no build id",
				    files->dwarf->path);

	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	const char *own = files->dwarf->real_path;
	TRY(add_folder_choices(search, link.id, &choices));
	if (link.path[0] == '/')
		TRY(ADD_SYSTEM_CHOICE(&choices, search, "%s", link.path));
	else
		TRY(add_choice(&choices, NULL, "%.*s%s", folder_length(own), own, link.path));
	TRY(add_choice(&choices, NULL, "%.*s%s", folder_length(own), own, basename(link.path)));
	TRY(add_system_choices(search, link.id, &choices));
	VECTOR_FOR_EACH(choice, &choices)
		files->dwz = files->dwz ?: open_matching(files, choice, link.id);
	if (files->dwz)
		return NULL;

	path_choices_deinit(&choices);
	TRY(add_server_choice(servers, link.id, &choices));
	if (choices.count)
		files->dwz = open_matching(files, choices.items, link.id);
	return files->dwz ? NULL
			  : error_create("its dwz file %s (build id %s) was not found: put it "
					 "in a --debug-dir",
					 link.path, link.id);
}

struct error *search_dwp_paths(const struct search *search, const struct module_files *files,
			       path_choices *choices)
{
	const char *path = files->module.path;
	const char *own = files->dwarf->path;
	for (size_t index = 0; index < search->folder_count; index++)
		TRY(add_choice(choices, NULL, "%s/%s.dwp", search->folders[index], basename(path)));
	TRY(add_choice(choices, NULL, "%s.dwp", own));
	TRY(add_choice(choices, NULL, "%.*s%s.dwp", folder_length(own), own, basename(path)));
	TRY(ADD_SYSTEM_CHOICE(choices, search, "%s.dwp", path));
	return ADD_SYSTEM_CHOICE(choices, search, SYSTEM_DEBUG_FOLDER "%s.dwp", path);
}

static struct error *add_moved_choices(path_choices *choices, const char *folder, int length,
				       const char *name)
{
	TRY(add_choice(choices, NULL, "%.*s/%s", length, folder, name));
	return add_choice(choices, NULL, "%.*s/%s", length, folder, basename(name));
}

struct error *search_dwo_paths(const struct search *search, const struct module_files *files,
			       const char *comp_dir, const char *name, path_choices *choices)
{
	for (size_t index = 0; index < search->folder_count; index++)
		TRY(add_moved_choices(choices, search->folders[index],
				      strlen(search->folders[index]), name));
	if (name[0] == '/')
		TRY(ADD_SYSTEM_CHOICE(choices, search, "%s", name));
	else
		TRY(ADD_SYSTEM_CHOICE(choices, search, "%s/%s", comp_dir ?: ".", name));
	const char *own = files->dwarf->real_path;
	return add_moved_choices(choices, own, MAX(folder_length(own), 1) - 1, name);
}
