#include "analyzer/views/text/lifetimes.h"

#include <time.h>

struct unit_text format_start(const struct trace_header *header)
{
	struct unit_text result = { "" };
	time_t seconds = (time_t)(header->wall_clock_start / SECOND);
	struct tm parts;
	if (seconds && gmtime_r(&seconds, &parts))
		strftime(result.text, sizeof(result.text), "%FT%TZ", &parts);
	return result;
}

/* The encoding is that of Linux, whatever this program runs on. */
static unsigned signal_of(uint32_t status)
{
	return status & 0x7f;
}

static unsigned code_of(uint32_t status)
{
	return status >> 8 & 0xff;
}

struct unit_text format_exit(bool known, uint32_t status)
{
	struct unit_text result = { "status unknown" };
	if (known)
		snprintf(result.text, sizeof(result.text), "%s %u",
			 signal_of(status) ? "signal" : "status",
			 signal_of(status) ?: code_of(status));
	return result;
}

void exit_write_json(struct json *json, bool known, uint32_t status)
{
	json_unsigned_if_known(json, "status", known && !signal_of(status), code_of(status));
	json_unsigned_or_null(json, "signal", known ? signal_of(status) : 0);
}
