/* Writes findings as LeakSanitizer's suppressions. */
#pragma once

#include "analyzer/models/profile.h"

/* It adds a warning to the profile for a finding whose pattern hides others, or is left out. */
MUST_CHECK struct error *suppression_file_write(struct profile *profile, bool only_growing,
						FILE *file);
