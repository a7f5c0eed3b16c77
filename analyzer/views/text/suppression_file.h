/* Writes suppressions, in LeakSanitizer's format, that would hide a profile's findings. */
#pragma once

#include "analyzer/models/profile.h"

struct wanted_findings {
	bool all;
	bool growing;
	bool lost;
};

/* Adds a warning to the profile for each line that hides more than its finding. */
MUST_CHECK struct error *suppression_file_write(struct profile *profile,
						struct wanted_findings wanted, FILE *file);
