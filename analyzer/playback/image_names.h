/* What reports call the processes of a trace. */
#pragma once

#include "analyzer/playback/playback.h"

/* The title, or else the command, or else the executable. */
const char *image_full_name(const struct catalog *catalog, uint32_t image);

/* The title, or else the executable's name without its folder, or else the command. */
const char *image_short_name(const struct catalog *catalog, uint32_t image);

/* If the report is about one process, its latest image; else 0. */
uint32_t playback_sole_image(const struct playback *playback);
