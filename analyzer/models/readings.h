/*
 * Arithmetic on counter readings. When there are more counters than the CPU has, each runs for only
 * a share of the time that it is enabled, and its value is scaled up by that.
 */
#pragma once

#include <math.h>

#include "format/event.h"

/* Returns false if any part went backwards, which leaves the difference unknown. */
static inline bool reading_difference(struct counter_reading later, struct counter_reading earlier,
				      struct counter_reading *difference)
{
	*difference = (struct counter_reading){ later.value - earlier.value,
						later.enabled - earlier.enabled,
						later.running - earlier.running };
	return later.value >= earlier.value && later.enabled >= earlier.enabled &&
	       later.running >= earlier.running;
}

static inline void reading_add(struct counter_reading *sum, struct counter_reading reading)
{
	sum->value += reading.value;
	sum->enabled += reading.enabled;
	sum->running += reading.running;
}

/* A counter that is never multiplexed has both times at 0. */
static inline double reading_share(struct counter_reading reading)
{
	return reading.running >= reading.enabled
		       ? 1
		       : (double)reading.running / (double)reading.enabled;
}

/* NAN if the counter did not run at all. */
static inline double reading_scaled(struct counter_reading reading)
{
	double share = reading_share(reading);
	return share > 0 ? (double)reading.value / share : NAN;
}
