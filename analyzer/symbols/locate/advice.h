/* What to install, or to do, to get the lines of a module. A zeroed advisor is ready. */
#pragma once

#include "analyzer/symbols/locate/search.h"

struct advisor {
	bool packages_read;
	struct buffer packages; /* for each of dpkg's: its name, then its files, each with a NUL */
};

void advisor_deinit(struct advisor *advisor);

/* Leaves `advice` empty if there are no lines to be had. */
MUST_CHECK struct error *advisor_advise(struct advisor *advisor, const struct search *search,
					const struct module_identity *module,
					struct buffer *advice);
