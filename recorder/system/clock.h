/* The clock of all stamps in the recorder: the kernel's monotonic one, as BPF programs read it. */
#pragma once

#include "common/clock.h"

uint64_t clock_now(void);
