/* How much more memory the recorder can take without pushing the machine or its cgroup over. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* The error says what is needed, and what is free. */
MUST_CHECK struct error *check_free_memory(uint64_t needed);
