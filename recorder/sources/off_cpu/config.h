/* Which waits the off-CPU source keeps. */
#pragma once

#include "common/units.h"

#define OFF_CPU_DEFAULT_SHORTEST_EXACT MILLISECOND

struct off_cpu_config {
	uint64_t shortest_exact; /* shorter waits are sampled; 0 keeps all */
};
