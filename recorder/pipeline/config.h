/* Where a trace goes, and how much of it is kept. A limit of 0 is no limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct output_config {
	const char *path; /* "-" is stdout */
	uint64_t max_size;
	uint64_t rotate_size;
	uint64_t rotate_duration;
	/* Either of these, never both, makes it a flight recorder: */
	uint64_t keep_duration;
	uint64_t keep_size;
	uint64_t dump_interval;
	uint64_t dump_rss;
	uint64_t retained_files;
	const char *file_command; /* or NULL */
	bool follows_blocks; /* even if no checkpoint needs that */
};

static inline bool output_is_flight_recorder(const struct output_config *output)
{
	return output->keep_duration || output->keep_size;
}

static inline bool output_rotates(const struct output_config *output)
{
	return output->rotate_size || output->rotate_duration;
}

static inline bool output_has_series(const struct output_config *output)
{
	return output_rotates(output) || output_is_flight_recorder(output);
}

/* A recorder that nobody attends carries on where earlier ones with the same path left off. */
static inline bool output_is_unattended(const struct output_config *output)
{
	return output->retained_files || output->file_command || output->dump_interval ||
	       output->dump_rss;
}
