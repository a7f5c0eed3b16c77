/* What the CPU source is to sample. */
#pragma once

#include <stdint.h>

/* An odd rate keeps samples out of step with work that runs on a timer. */
enum { CPU_DEFAULT_FREQUENCY = 99 };

struct cpu_config {
	uint64_t frequency; /* samples a second; 0 if there is a period */
	uint64_t period; /* events for each sample, or 0 */
	const char *event; /* in perf's names, or NULL for the best that the machine has */
};
