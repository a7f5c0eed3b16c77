#include "analyzer/views/text/figures.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit_text format_rate(double bytes_per_second)
{
	bool is_trickle = bytes_per_second < 10;
	double bytes = is_trickle ? bytes_per_second * (double)HOUR / SECOND : bytes_per_second;
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%.40s/%c",
		 format_size(round_unsigned(bytes)).text, is_trickle ? 'h' : 's');
	return result;
}

struct unit_text format_change(int64_t change)
{
	struct unit_text text = { "0" };
	if (change)
		snprintf(text.text, sizeof(text.text), "%c%.32s", change < 0 ? '-' : '+',
			 format_size(imaxabs(change)).text);
	return text;
}

struct unit_text format_counter(bool is_time, double value)
{
	if (is_time)
		return format_duration(round_unsigned(value));
	if (value >= 100 || value == floor(value))
		return format_count(round_unsigned(value));
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%.3g", value);
	return result;
}

struct unit_text series_format(const struct series *series, double value)
{
	struct unit_text result = series->unit == SERIES_PER_SECOND
					  ? format_counter(false, value)
					  : format_size(round_unsigned(value));
	if (unit_is_share_of_time(series->unit))
		snprintf(result.text, sizeof(result.text), "%.2f %s", value,
			 series->unit == SERIES_CPUS ? "CPUs" : "threads");
	else if (series->unit != SERIES_BYTES)
		strncat(result.text, "/s", sizeof(result.text) - strlen(result.text) - 1);
	return result;
}
