/* How the source for the heap's agent is to set the agent up. */
#pragma once

#include "recorder/agent/protocol.h"

struct agent_config {
	uint64_t ring_size; /* in bytes, of a busy thread's backlog; 0 for the default */
	uint64_t open_files; /* the command's limit on descriptors */
	bool scans;
	bool python_objects;
	bool counts_allocator; /* --count names one of an allocator's functions */
	enum obstacle obstacle; /* to seeing the command's own heap */
};
