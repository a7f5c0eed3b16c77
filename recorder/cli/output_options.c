#include "recorder/cli/output_options.h"

#include <string.h>

#include "common/option_values.h"
#include "common/units.h"

/* "10m" and "10" read as both a duration and a size. */
struct error *read_keep(const struct option_row *row, const char *text, void *member)
{
	struct output_config *output = member;
	uint64_t duration = 0;
	uint64_t size = 0;
	struct error *no_duration AUTO_ERROR = parse_duration(text, &duration);
	struct error *no_size AUTO_ERROR = parse_size(text, &size);
	if (!no_duration == !no_size)
		return error_create("'%s' is %s: write it like 10min or 64MiB", text,
				    no_size ? "neither a duration nor a size"
					    : "ambiguous without a whole unit");
	output->keep_size = 0;
	output->keep_duration = no_duration ? 0 : duration;
	if (no_duration)
		return read_size(row, text, &output->keep_size);
	return duration ? NULL : error_create("it must be more than 0");
}

/* "10m" and "10" are sizes. The option can be given once for each. */
struct error *read_rotate(const struct option_row *row, const char *text, void *member)
{
	static const struct option_row by_time = { .least = SHORTEST_PERIOD };

	struct output_config *output = member;
	uint64_t value;
	struct error *no_size AUTO_ERROR = parse_size(text, &value);
	struct error *no_duration AUTO_ERROR = parse_duration(text, &value);
	if (no_size && no_duration)
		return error_create(
			"'%s' is neither a size nor a duration: write it like 64MiB or 10min",
			text);
	return no_size ? read_duration(&by_time, text, &output->rotate_duration)
		       : read_size(row, text, &output->rotate_size);
}

struct error *read_file_command(const struct option_row *row, const char *text, void *member)
{
	if (*(const char **)member)
		return error_create("it is given twice: give one command that does both");
	return text[strspn(text, " \t\n")] ? read_text(row, text, member)
					   : error_create("the command is empty");
}
