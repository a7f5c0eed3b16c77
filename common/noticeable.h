/*
 * The least change of a process's memory that is not noise. The recorder takes a new reading of the
 * regions after such a change, and so the analyzer trusts the last one until there has been one.
 */
#pragma once

#include <stdbool.h>

#include "common/macros.h"
#include "common/units.h"

static inline uint64_t noticeable_in(uint64_t bytes)
{
	return MAX(256 * KIB, bytes / 64);
}

static inline bool differs_noticeably(uint64_t bytes, uint64_t other)
{
	return MAX(bytes, other) - MIN(bytes, other) >= noticeable_in(bytes);
}
