/* The values of the options for long runs. */
#pragma once

#include "common/option_parser.h"
#include "recorder/pipeline/config.h"

#define SMALLEST_TRACE "4K"
#define SHORTEST_PERIOD "100ms"

option_reader read_keep; /* struct output_config */
option_reader read_rotate; /* struct output_config */
option_reader read_file_command; /* const char * */
