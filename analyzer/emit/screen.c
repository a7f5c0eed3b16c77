#include "analyzer/emit/screen.h"

#include <string.h>
#include <sys/ioctl.h>

#include "common/vector.h"

/* The terminal's own wrapping is off, so that a wide character cannot push the rows down. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define GO_TO_ROW_AND_ERASE "\033[%zu;1H\033[2K"
#define PLAIN "\033[0m"

void screen_take(struct screen *screen)
{
	screen->is_taken = true;
	screen->has_keys = tcgetattr(STDIN_FILENO, &screen->saved) == 0;
	struct termios settings = screen->saved;
	settings.c_lflag &= ~(ICANON | ECHO);
	settings.c_cc[VMIN] = 1;
	if (screen->has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &settings);
	fputs(ENTER, stdout);
}

void screen_release(struct screen *screen)
{
	if (!screen->is_taken)
		return;
	screen->is_taken = false;
	fputs(LEAVE, stdout);
	fflush(stdout);
	if (screen->has_keys)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->saved);
}

struct row {
	const char *style; /* the code in force at its start */
	const char *start;
	const char *end;
};

static size_t code_length(const char *code)
{
	return strcspn(code, "m") + 1;
}

/* Returns the row after this one. A line is broken at a space if the row has one to offer. */
static struct row next_row(struct row row, size_t width)
{
	for (const char *at = row.start; (at = memchr(at, '\033', row.end - at)); at++)
		row.style = at;
	row.start = row.end + (*row.end == '\n' || *row.end == ' ');
	const char *space = NULL;
	size_t used = 0;
	for (row.end = row.start; *row.end && *row.end != '\n'; row.end++) {
		if (*row.end == '\033') {
			row.end += code_length(row.end) - 1;
			continue;
		}
		space = *row.end == ' ' && used > width / 2 ? row.end : space;
		bool starts_character = (*row.end & 0xc0) != 0x80;
		if (starts_character && used++ == width) {
			row.end = space ?: row.end;
			break;
		}
	}
	return row;
}

static struct row first_row(const char *text, size_t width)
{
	return next_row((struct row){ PLAIN, text, text }, width);
}

static void draw_row(size_t number, struct row row)
{
	printf(GO_TO_ROW_AND_ERASE "%.*s%.*s" PLAIN, number, (int)code_length(row.style), row.style,
	       (int)(row.end - row.start), row.start);
}

struct error *screen_draw(struct screen *screen, const char *top_line, const char *text)
{
	struct winsize window = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	size_t width = window.ws_col ?: 80;
	size_t height = MAX(window.ws_row ?: 24, 3);
	VECTOR(struct row) rows CLEANUP(vector_deinit) = { 0 };
	for (struct row row = first_row(text, width); *row.start; row = next_row(row, width))
		TRY(VECTOR_PUSH(&rows, row));

	bool overflows = rows.count > height - 1;
	screen->page_rows = height - 1 - overflows;
	screen->first_row = overflows ? MIN(screen->first_row, rows.count - screen->page_rows) : 0;
	draw_row(1, first_row(top_line, width));
	for (size_t number = 2, index = screen->first_row; number < 2 + screen->page_rows;
	     number++, index++)
		draw_row(number, index < rows.count ? rows.items[index] : first_row("", width));
	if (overflows) {
		char position[80];
		snprintf(position, sizeof(position), "\033[7mrows %zu to %zu of %zu%s",
			 screen->first_row + 1, screen->first_row + screen->page_rows, rows.count,
			 screen->has_keys ? "; the arrows scroll" : "");
		draw_row(height, first_row(position, width));
	}
	fflush(stdout);
	return NULL;
}
