#include "analyzer/views/text/chart.h"

#include <string.h>
#include <sys/ioctl.h>

#include "analyzer/views/text/figures.h"

enum { LABEL_WIDTH = 15, DEFAULT_COLUMNS = 80, LEAST_COLUMNS = 40, MOST_COLUMNS = 200 };
enum { LEVEL_ROWS = 6, RATE_ROWS = 3, EIGHTHS = 8 };

size_t chart_width(const struct output *output)
{
	struct winsize size;
	bool known = ioctl(fileno(output->file), TIOCGWINSZ, &size) == 0 && size.ws_col;
	size_t columns = known ? size.ws_col : DEFAULT_COLUMNS;
	return MAX(LEAST_COLUMNS, MIN(columns, MOST_COLUMNS)) - LABEL_WIDTH - 3;
}

static bool locale_is_utf8(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };
	for (size_t index = 0; index < ARRAY_LENGTH(variables); index++) {
		const char *value = getenv(variables[index]);
		if (value && *value)
			return strcasestr(value, "UTF-8") || strcasestr(value, "UTF8");
	}
	return false;
}

static void write_bars(const struct series *series, double scale, const struct output *output)
{
	static const char *const blocks[] = { " ",	"\u2581", "\u2582", "\u2583", "\u2584",
					      "\u2585", "\u2586", "\u2587", "\u2588" };
	static const char *const ascii[] = { " ", "_", "_", ".", ".", ":", ":", "#", "#" };
	const char *const *cells = locale_is_utf8() ? blocks : ascii;
	int rows = series->unit == SERIES_BYTES ? LEVEL_ROWS : RATE_ROWS;
	for (int row = rows - 1; row >= 0; row--) {
		fprintf(output->file, "%*s |", LABEL_WIDTH,
			row == rows - 1 ? series_format(series, scale).text
			: row		? ""
					: "0");
		output_style(output, STYLE_GREEN);
		int blanks = 0;
		VECTOR_FOR_EACH(value, &series->values) {
			/* Anything above zero shows. */
			int height = *value > 0
					     ? (int)MAX(round(*value / scale * rows * EIGHTHS), 1)
					     : 0;
			int cell = MIN(height - row * EIGHTHS, EIGHTHS);
			if (cell > 0)
				fprintf(output->file, "%*s%s", blanks, "", cells[cell]);
			blanks = cell > 0 ? 0 : blanks + 1;
		}
		output_style(output, STYLE_PLAIN);
		putc('\n', output->file);
	}
}

static void write_axis(const struct timeline *timeline, const struct output *output)
{
	FILE *file = output->file;
	fprintf(file, "%*s +", LABEL_WIDTH, "");
	VECTOR_FOR_EACH(unseen, &timeline->unseen.values)
		putc(*unseen > 0 ? '!' : '-', file);
	struct unit_text start = format_duration(timeline->start);
	struct unit_text end = format_duration(playback_end(timeline->playback));
	int room = (int)timeline->points - (int)strlen(start.text);
	fprintf(file, "\n%*s%s %*s\n", LABEL_WIDTH + 1, "", start.text, MAX(room, 0), end.text);
}

void chart_write(const struct timeline *timeline, const struct output *output)
{
	/* Live bytes and RSS share a scale, so that the distance between them shows. */
	double most_bytes = 0;
	for (const struct series *series = timeline->series;
	     series < timeline->series + SERIES_COUNT; series++) {
		if (series->shown && series->unit == SERIES_BYTES)
			most_bytes = fmax(most_bytes, series->highest);
	}
	for (const struct series *series = timeline->series;
	     series < timeline->series + SERIES_COUNT; series++) {
		if (!series->shown)
			continue;
		putc('\n', output->file);
		output_print(output, STYLE_BOLD, "%s", series->title);
		fprintf(output->file, ": highest %s, in the column from %s\n",
			series_format(series, series->highest).text,
			format_duration(timeline_time(timeline, series->highest_point)).text);
		write_bars(series, series->unit == SERIES_BYTES ? most_bytes : series->highest,
			   output);
		write_axis(timeline, output);
	}
	if (timeline->unseen.highest > 0)
		fputs("\n! marks where events were lost or went unseen\n", output->file);
}
