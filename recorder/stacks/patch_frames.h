/*
 * Frames in Reel's own patches: gates, stubs and moved instructions. They lie in anonymous memory,
 * as a JIT's code does, and are told from it by the pointer that each patch has to itself. That
 * also finds those which an earlier recording has left, or a fork has copied.
 */
#pragma once

#include "recorder/agent/patches/relocator.h"
#include "recorder/targets/processes.h"

struct seen_patch {
	uint64_t start;
	uint64_t end;
	uint64_t pushes; /* where the stub pushes the frame pointer, and then the site */
	uint64_t moved_to;
	uint64_t moved_from;
	struct moved_code moved;
};

struct patch_frames {
	VECTOR(struct seen_patch) patches;
	struct map other_pages; /* their code is not Reel's, or cannot be read */
};

void patch_frames_deinit(struct patch_frames *frames);

/* Drops the patches that other code may have replaced. */
void patch_frames_forget(struct patch_frames *frames, const struct region *region);

/* The patch at an address of a region without a binary, or NULL. Valid until the next call. */
MUST_CHECK struct error *patch_frames_find(const struct processes *processes,
					   struct process *process, const struct region *region,
					   uint64_t address, const struct seen_patch **patch);

/* The unwind rule at an address in the patch. */
struct unwind_rule patch_frames_rule(const struct seen_patch *patch,
				     const struct address_space *space, uint64_t address,
				     uint64_t time);

/* Adds the frame for an address in a patch. */
MUST_CHECK struct error *patch_frames_add(struct catalog *catalog, uint64_t address, uint32_t *id);
