#include "recorder/pipeline/pending.h"

#include <fcntl.h>

#define SUFFIX ".pending"

static struct path_text pending_name(const struct series *series, uint64_t number)
{
	return path_printf(".%s" SUFFIX, series_name(series, number).text);
}

void pending_set(const struct series *series, uint64_t number)
{
	int file = openat(series->folder, pending_name(series, number).text,
			  O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	close_if_open(&file);
}

bool pending_clear(const struct series *series, uint64_t number)
{
	return unlinkat(series->folder, pending_name(series, number).text, 0) == 0;
}

struct error *pending_list(const struct series *series, numbered_files *files)
{
	struct path_text start =
		path_printf(".%.*s.", trace_stem_length(series->name), series->name);
	return numbered_files_list(series->folder, start.text, TRACE_EXTENSION SUFFIX, files);
}
