/* The files of one recording, read one after another in the order in which they start. */
#pragma once

#include "common/vector.h"
#include "format/checkpoint_finder.h"
#include "format/chunk_reader.h"

struct trace_file;

/* A zeroed set is empty. */
struct file_set {
	VECTOR(struct trace_file *) files;
	size_t current;
	uint64_t earlier_bytes; /* of the files before the current one */
	bool has_pipe; /* or another file that is not regular */
};

void file_set_deinit(struct file_set *set);

/* Makes a set of one stream. The descriptor stays the caller's. */
MUST_CHECK struct error *file_set_attach(struct file_set *set, int descriptor,
					 const struct byte_source *source, const char *name);

bool path_is_folder(const char *path);

/*
 * Fails unless all paths are traces of one recording. "-" is standard input, and a folder stands
 * for the parts that a flight recorder has in it.
 */
MUST_CHECK struct error *file_set_open(struct file_set *set, const char *const *paths,
				       size_t count);

/* Shows the files to the finder. None of them may be a pipe. */
MUST_CHECK struct error *file_set_find_checkpoint(const struct file_set *set,
						  struct checkpoint_finder *finder);

/* CHUNK_ABSENT comes only after the last file. */
MUST_CHECK struct error *file_set_next(struct file_set *set, struct chunk *chunk);

/* Whether the last file is a part that a running flight recorder has yet to end. */
bool file_set_ends_in_live_part(const struct file_set *set);

/* Returns the reader of the file that the latest chunk came from. */
struct chunk_reader *file_set_reader(const struct file_set *set);
