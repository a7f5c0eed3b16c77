/* The values of --label. */
#pragma once

#include "common/option_parser.h"

option_reader read_label; /* VECTOR(const char *) */
