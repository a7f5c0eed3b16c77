/* Makes a stream readable twice. */
#pragma once

#include "common/error.h"

/* That of $TMPDIR. */
const char *spool_folder(void);

/* Returns a nameless file there, which only its owner may read, or NULL with errno set. */
FILE *spool_create(void);

/* Unless it can seek, replaces the descriptor by that of a nameless copy in $TMPDIR. */
MUST_CHECK struct error *spool_unless_seekable(int *descriptor, const char *name);
