/* The names of code outside any file, and what a report has to say about them. */
#pragma once

#include "common/buffer.h"
#include "common/warnings.h"
#include "format/catalog.h"

/*
 * Takes V8's mark of a tier out of a name, so that JS:~f, JS:^f and JS:*f are all JS:f. The buffer
 * holds the name and its NUL.
 */
void jit_name_drop_tier(struct buffer *name);

/* Remarks on those of the frames that lack a name, or have one that is unconfirmed. */
MUST_CHECK struct error *jit_names_remark(const struct catalog *catalog, const uint32_t *frames,
					  size_t count, struct warnings *warnings);
