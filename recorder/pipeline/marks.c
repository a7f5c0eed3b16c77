#include "recorder/pipeline/marks.h"

#include <fcntl.h>

#define SUFFIX ".pending"

static struct path_text mark_name(const struct series *series, uint64_t number)
{
	return path_printf(".%s" SUFFIX, series_name(series, number).text);
}

void mark_set(const struct series *series, uint64_t number)
{
	int mark = openat(series->folder, mark_name(series, number).text,
			  O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	close_if_open(&mark);
}

bool mark_clear(const struct series *series, uint64_t number)
{
	return unlinkat(series->folder, mark_name(series, number).text, 0) == 0;
}

struct error *marks_list(const struct series *series, numbered_files *marks)
{
	struct path_text start =
		path_printf(".%.*s.", trace_stem_length(series->name), series->name);
	return numbered_files_list(series->folder, start.text, TRACE_EXTENSION SUFFIX, marks);
}
