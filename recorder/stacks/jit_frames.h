/*
 * The frames in one process's JIT code, and their names, which may come after the frames are
 * written.
 *
 * A JIT reuses its memory, so a name from a snapshot holds only for a frame whose code was the same
 * then. Each frame that no log names is therefore a *sighting*: its code is looked at now and
 * then, and once that has been replaced, the address gets a new frame.
 */
#pragma once

#include "recorder/targets/processes.h"

struct jit_frames;

void jit_frames_destroy(struct jit_frames *jit);

/* Marks the sightings, which may yet be renamed, and their copies that count as guessed. */
MUST_CHECK struct error *jit_frames_mark_rows(const struct jit_frames *jit,
					      struct catalog_marks *marks);

static inline bool region_is_of_jvm(const struct region *region)
{
	return region->binary && starts_with(basename(region->binary->path), "libjvm.so");
}

/* Finds where the process would write a map, which can be done only while it runs. */
MUST_CHECK struct error *jit_frames_prepare(struct process *process);

/* Adds a frame of such code to the catalog. It has all but its name and offset. */
MUST_CHECK struct error *jit_frames_add(struct catalog *catalog, struct process *process,
					uint64_t time, struct frame frame, uint32_t *id);

/* Gives earlier frames the names that the map has gained, and checks some of the sightings. */
MUST_CHECK struct error *jit_frames_update(struct catalog *catalog, struct process *process);
