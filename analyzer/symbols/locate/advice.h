/* Says what to install, or to do, to get the lines of a module. A zeroed advisor is ready. */
#pragma once

#include "analyzer/symbols/locate/search.h"

struct advisor {
	bool packages_read;
	/*
	 * For each installed Debian package, this holds its name and then its paths, each with a
	 * NUL.
	 */
	struct buffer packages;
};

void advisor_deinit(struct advisor *advisor);

/* Leaves `advice` empty if there are no lines to be had. */
MUST_CHECK struct error *advisor_advise(struct advisor *advisor, const struct search *search,
					const struct module_identity *module,
					struct buffer *advice);
