/* A folder of outputs, each of which gets its name only when it is whole and on the disk. */
#pragma once

#include "analyzer/emit/output.h"

struct output_folder {
	const char *name; /* NULL until it is open */
	int descriptor;
	bool is_private; /* as for an output; new folders then get mode 0700 */
};

/* Opens or makes the folder that the output names. */
MUST_CHECK struct error *output_folder_init(struct output_folder *folder,
					    const struct output *output);
void output_folder_deinit(struct output_folder *folder);

/* Begins a hidden file. output_deinit removes it, unless it was published. */
MUST_CHECK struct error *output_folder_add(const struct output_folder *folder, struct output *file);

/* Reports any failed write, and waits for the disk. */
MUST_CHECK struct error *output_folder_sync(struct output *file);

/* Moves a synced file to this path in the folder, over any that is there. It follows no symlink. */
MUST_CHECK struct error *output_folder_publish(const struct output_folder *folder,
					       struct output *file, const char *path);
