/* Finds the files that describe a module. No file of another build is ever given out. */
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
	/*
	 * The recording began at this time, in nanoseconds since 1970. It is 0 for a recording from
	 * another host.
	 */
	uint64_t recorded_here_at;
};

struct module_identity {
	enum module_kind kind;
	const char *path;
	const char *build_id;
};

/* One file can have several of these roles. A role that no file was found for is NULL. */
struct module_files {
	struct module_identity module;
	struct debug_file *binary; /* at the recorded path */
	struct debug_file *dwarf;
	struct debug_file *dwz;
	struct debug_file *symbol_table;
	struct debug_file *mini_symbols;
	struct debug_file *go; /* a program of Go with its data, which a debug file lacks */
	struct error *problem; /* why a file that exists could not be used */
	VECTOR(struct debug_file *) opened;
};

void module_files_deinit(struct module_files *files);

/* Finds the files of `files->module`, and stops at the first with DWARF. `servers` may be NULL. */
MUST_CHECK struct error *search_module(const struct search *search, struct servers *servers,
				       struct module_files *files);

/* Finds the dwz file of `files->dwarf`. Fails if it names one that cannot be found. */
MUST_CHECK struct error *search_dwz_file(const struct search *search, struct servers *servers,
					 struct module_files *files);

/* A path to try, as the arguments of debug_file_open. */
struct path_choice {
	const char *root;
	char *path;
};

typedef VECTOR(struct path_choice) path_choices;

void path_choices_deinit(path_choices *choices);

/* These list the paths to try for a module's .dwp file, and for a skeleton CU's .dwo file. */
MUST_CHECK struct error *search_dwp_paths(const struct search *search,
					  const struct module_files *files, path_choices *choices);
MUST_CHECK struct error *search_dwo_paths(const struct search *search,
					  const struct module_files *files, const char *comp_dir,
					  const char *name, path_choices *choices);
