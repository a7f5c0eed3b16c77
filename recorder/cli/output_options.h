/* The options for long runs: their values, and which of them go together. */
#pragma once

#include "common/option_parser.h"
#include "recorder/pipeline/config.h"
#include "recorder/targets/config.h"

#define SMALLEST_TRACE "4K"
#define SHORTEST_PERIOD "100ms"

option_reader read_keep; /* struct output_config */
option_reader read_rotate; /* struct output_config */
option_reader read_file_command; /* const char * */

MUST_CHECK struct error *check_output(const struct output_config *output,
				      const struct target_config *target);
