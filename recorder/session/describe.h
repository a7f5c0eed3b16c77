/* Fills in what a trace's header says about this machine and this run. */
#pragma once

#include "format/header.h"
#include "recorder/session/config.h"

MUST_CHECK struct error *describe_recording(const struct record_config *config,
					    struct catalog *catalog, struct trace_header *header);
