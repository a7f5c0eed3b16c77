/* Builds the search table of a program that was linked without one, as Debian's musl-gcc does. */
#pragma once

#include <link.h>

#include "recorder/agent/engine/session.h"

/* NULL if the program has its own table, or none can be built. It is for the host's start. */
const struct eh_frame *frame_index_build(const struct code_module *program);
