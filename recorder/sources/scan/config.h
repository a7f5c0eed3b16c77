/* When the heap is scanned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct scan_config {
	bool is_wanted;
	bool is_census; /* there is one scan of each process, and no event of the heap */
	uint64_t interval; /* or 0 */
	uint64_t max_pause;
};

/* What the source is given. */
struct scan_setup {
	const struct scan_config *config;
	bool all_on_uprobes;
};
