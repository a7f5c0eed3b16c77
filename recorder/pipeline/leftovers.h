/* What earlier recorders have left under the same path. */
#pragma once

#include "recorder/pipeline/series.h"

/*
 * Makes numbered files of the trace that has the path itself, and of each folder of parts whose
 * recorder is gone, and removes half-written copies. With `marks`, the joined parts are pending.
 * The caller must have claimed the series.
 */
MUST_CHECK struct error *leftovers_adopt(const struct series *series, bool marks);
