#include "recorder/system/messages.h"

#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "common/safe_text.h"

#define PREFIX "reel-record: "
/* Saves the cursor, goes to a column, erases from there on, prints, and restores the cursor. */
#define AT_COLUMN "\0337\033[%dG\033[K%s\0338"

enum { USUAL_WIDTH = 80, MESSAGE_SIZE = 1024 };

static int status_column; /* 0 unless a status is shown; under the lock of stderr */

void say(const char *format, ...)
{
	char text[MESSAGE_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	char safe[ESCAPE_LENGTH * MESSAGE_SIZE];
	text_escape(&(const char *){ text }, safe, sizeof(safe));

	flockfile(stderr);
	if (status_column)
		fprintf(stderr, AT_COLUMN, status_column, "");
	status_column = 0;
	fprintf(stderr, PREFIX "%s\n", safe);
	funlockfile(stderr);
}

void say_error(struct error *error)
{
	if (error)
		say("%s", error_message(error));
	error_destroy(error);
}

/* A terminal is not free while it is paused, another job's, or drawn on by an editor or a shell. */
static bool terminal_is_free(void)
{
	struct termios modes;
	return tcgetpgrp(STDERR_FILENO) == getpgrp() && tcgetattr(STDERR_FILENO, &modes) == 0 &&
	       modes.c_lflag & ICANON && strcmp(getenv("TERM") ?: "", "dumb") != 0 &&
	       poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) == 1;
}

void show_status(const char *format, ...)
{
	if (!terminal_is_free())
		return;
	struct winsize window = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	int width = window.ws_col ?: USUAL_WIDTH;

	char text[MESSAGE_SIZE] = PREFIX;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text + strlen(PREFIX), sizeof(text) - strlen(PREFIX), format, arguments);
	va_end(arguments);
	text[MIN(width, MESSAGE_SIZE) - 1] = '\0';
	flockfile(stderr);
	/* The status never moves right, so that it covers the one before. */
	status_column = MIN(status_column ?: width, width - (int)strlen(text));
	fprintf(stderr, AT_COLUMN, status_column, text);
	funlockfile(stderr);
}
