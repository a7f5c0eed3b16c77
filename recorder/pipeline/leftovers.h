/* What earlier recorders have left under the same path. */
#pragma once

#include "recorder/pipeline/series.h"

/*
 * Makes numbered files of the trace that has the path itself, and of each folder of parts whose
 * recorder is gone, and removes half-written copies. The caller must have claimed the series.
 * With `has_command`, the joined parts are pending for --on-file.
 */
MUST_CHECK struct error *leftovers_adopt(const struct series *series, bool has_command);
