/* Turns what a playback's consumers need, and the machine's cores, into a plan for the reader. */
#pragma once

#include "analyzer/playback/playback.h"

struct reading_plan plan_reading(const struct playback *playback);
