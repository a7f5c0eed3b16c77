#include "recorder/session/describe.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "recorder/system/clock.h"
#include "recorder/targets/arguments.h"

static struct error *describe_command(char *const *words, struct catalog *catalog, uint32_t *id)
{
	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	for (char *const *argument = words; argument && *argument; argument++)
		buffer_put(&arguments, *argument, strlen(*argument) + 1);
	TRY(buffer_check(&arguments));
	quote_arguments((const char *)arguments.bytes, arguments.size, &text);
	TRY(buffer_check(&text));
	return catalog_add_string(catalog, (const char *)text.bytes, id);
}

struct error *describe_recording(const struct record_config *config, struct catalog *catalog,
				 struct trace_header *header)
{
	struct utsname machine;
	if (uname(&machine) != 0)
		return error_from_errno(errno, "cannot name this machine");
	if (getrandom(&header->recording_id, sizeof(header->recording_id), GRND_INSECURE) < 0)
		header->recording_id = clock_wall_time();
	header->time_resolution = config->time_resolution;
	header->sources = config->sources;
	header->sample_interval = config->sample_interval;
	header->page_size = getpagesize();
	header->cpu_count = sysconf(_SC_NPROCESSORS_ONLN);
	TRY(catalog_add_string(catalog, "reel-record " REEL_VERSION, &header->recorder));
	TRY(catalog_add_string(catalog, machine.nodename, &header->host));
	TRY(catalog_add_string(catalog, machine.release, &header->kernel));
	TRY(catalog_add_string(catalog, machine.machine, &header->architecture));
	return describe_command(config->arguments, catalog, &header->command);
}
