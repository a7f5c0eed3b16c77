/* A module's own __lsan_default_suppressions, read from its file without running it. */
#pragma once

#include "recorder/targets/binary.h"

/* Sets the module's `suppressions` and `suppressions_flaw`. Most binaries leave both 0. */
MUST_CHECK struct error *default_suppressions_read(const struct binary *binary,
						   struct catalog *catalog, struct module *module);
