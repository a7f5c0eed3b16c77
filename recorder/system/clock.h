/* The clock of all stamps in the recorder: the kernel's monotonic one, as BPF programs read it. */
#pragma once

#include "common/clock.h"

uint64_t clock_now(void);

/* What clock_now was at a past moment that is given in nanoseconds since 1970 UTC. */
uint64_t clock_at_wall_time(uint64_t wall_time);

/* For a function that waits until a time of CLOCK_MONOTONIC. */
struct timespec clock_deadline_in(uint64_t duration);
