/* What the counters source is to count. */
#pragma once

#include "recorder/sources/counters/request.h"

struct counters_config {
	count_requests functions;
	/* Each names perf events, joined by commas. Without any, calls get the usual counters. */
	VECTOR(const char *) lists;
};
