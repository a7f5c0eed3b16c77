/* Rates, changes and counts as reports write them. */
#pragma once

#include "analyzer/models/timeline.h"
#include "common/units.h"

/* "311 KiB/s", or for a trickle, "4.2 KiB/h". */
struct unit_text format_rate(double bytes_per_second);

/* "+4.1 MiB", "-12 B" or "0". */
struct unit_text format_change(int64_t change);

/* "1.2 ms" or "1,200". */
struct unit_text format_counter(bool is_time, double value);

/* "3.8 MiB", "1.2 MiB/s", "1,200/s", "0.75 CPUs", "3.50 threads". */
struct unit_text series_format(const struct series *series, double value);
