#include "analyzer/playback/progress.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzer/emit/terminal.h"
#include "common/clock.h"

#define FIRST_DRAW (500 * MILLISECOND)
#define REDRAW (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress, int descriptor, bool wanted)
{
	struct stat input;
	*progress = (struct progress){
		.descriptor = descriptor,
		.enabled = wanted && terminal_takes_codes(STDERR_FILENO),
		.size = fstat(descriptor, &input) == 0 && S_ISREG(input.st_mode) ? input.st_size
										 : 0,
		.next_draw = clock_read(CLOCK_MONOTONIC_COARSE) + FIRST_DRAW,
	};
}

void progress_deinit(struct progress *progress)
{
	if (!progress->drawn)
		return;
	fputs(ERASE_LINE, stderr);
	fflush(stderr);
}

static void draw_bar(const struct progress *progress)
{
	static const char bar[] = "##############################";
	/* The file's own position is right for a compressed trace too. */
	double share = (double)lseek(progress->descriptor, 0, SEEK_CUR) / (double)progress->size;
	share = MAX(0, MIN(share, 1));
	int width = sizeof(bar) - 1;
	fprintf(stderr, ERASE_LINE "reading [%-*.*s] %3.0f%%", width, (int)(share * width), bar,
		share * 100);
}

void progress_update(struct progress *progress, uint64_t trace_time)
{
	if (!progress->enabled || clock_read(CLOCK_MONOTONIC_COARSE) < progress->next_draw)
		return;
	progress->next_draw = clock_read(CLOCK_MONOTONIC_COARSE) + REDRAW;
	progress->drawn = true;
	if (progress->size)
		draw_bar(progress);
	else
		fprintf(stderr, ERASE_LINE "reading: at %s", format_duration(trace_time).text);
	fflush(stderr);
}
