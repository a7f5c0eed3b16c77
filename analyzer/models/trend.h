/*
 * Judges growth. It shows in the survivors, if blocks that have outlived all that get freed keep
 * coming; or else in the level, as when a container is replaced by a larger one. Stability needs
 * evidence too, and all else is unknown.
 */
#pragma once

#include "analyzer/models/evidence.h"
#include "analyzer/models/verdict.h"

struct verdict trend_judge(const struct evidence *evidence);

/* How far the level fell at the end of the life, in the time that a shutdown may take. */
uint64_t trend_freed_lately(const struct evidence *evidence);
