/* Where the files that describe a module are. No file of another build is ever given out. */
#pragma once

#include "analyzer/symbols/locate/debug_file.h"
#include "analyzer/symbols/locate/servers.h"
#include "common/buffer.h"
#include "format/catalog.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct search {
	const char *const *folders;
	size_t folder_count;
	const char *sysroot; /* or NULL */
	struct buffer index; /* of `folders`, from folder_index_build */
	char kernel_release[128];
	uint64_t recorded_here_at; /* nanoseconds since 1970; 0 if it was another machine */
};

struct module_identity {
	enum module_kind kind;
	const char *path;
	const char *build_id;
};

/* A file can have several of these roles. Those that none was found for are NULL. */
struct module_files {
	struct module_identity module;
	struct debug_file *binary; /* at the recorded path */
	struct debug_file *dwarf;
	struct debug_file *supplement;
	struct debug_file *symbol_table;
	struct debug_file *mini_symbols;
	struct error *problem; /* why a file that was there did not serve */
	VECTOR(struct debug_file *) opened;
};

void module_files_deinit(struct module_files *files);

/* Fills in all but `files->module`. It stops at the first file with DWARF. `servers` may be NULL.
 */
MUST_CHECK struct error *search_module(const struct search *search, struct servers *servers,
				       struct module_files *files);

/* Finds what `files->dwarf` shares through dwz. Fails if that is needed and missing. */
MUST_CHECK struct error *search_supplement(const struct search *search, struct servers *servers,
					   struct module_files *files);

/* The arguments of debug_file_open. */
struct path_choice {
	const char *root;
	char *path;
};

typedef VECTOR(struct path_choice) path_choices;

void path_choices_deinit(path_choices *choices);

/* Where a module's .dwp file may be, and where the .dwo file that a skeleton unit names. */
MUST_CHECK struct error *search_package_paths(const struct search *search,
					      const struct module_files *files,
					      path_choices *choices);
MUST_CHECK struct error *search_split_paths(const struct search *search,
					    const struct module_files *files,
					    const char *build_folder, const char *name,
					    path_choices *choices);
