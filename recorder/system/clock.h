/* The clock of all stamps in the recorder: the kernel's monotonic one, as BPF programs read it. */
#pragma once

#include "common/clock.h"

uint64_t clock_now(void);

/* Nanoseconds since 1970 UTC. */
uint64_t clock_wall_time(void);

/* Unlike clock_now, this runs on while the machine is suspended. */
uint64_t clock_since_boot(void);
