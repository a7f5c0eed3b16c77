/* How the source for the heap's agent is to set the agent up. */
#pragma once

#include "recorder/agent/protocol.h"

struct agent_config {
	uint64_t ring_size; /* in bytes, of a busy thread's ring; 0 for the default */
	enum obstacle obstacle; /* to seeing the command's own heap */
};
