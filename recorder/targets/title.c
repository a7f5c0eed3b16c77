#include "recorder/targets/title.h"

#include <string.h>

#include "recorder/system/procfs.h"

/* A server that makes room for its title moves the environment away, and blanks its old place. */
static bool environment_is_blanked(uint32_t tid)
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "environ");
	if (!file)
		return false;
	int byte = getc(file);
	while (byte > 0)
		byte = getc(file);
	bool is_padded = false;
	while ((byte = getc(file)) == '\0' || byte == ' ')
		is_padded = true;
	return is_padded && byte == EOF && !ferror(file);
}

bool title_read_arguments(uint32_t tid, struct buffer *arguments)
{
	procfs_read_arguments(tid, arguments);
	/* The kernel gives no more than one string when it reads past the arguments. */
	if (!arguments->size || strlen((const char *)arguments->bytes) + 1 < arguments->size)
		return false;

	uint64_t room = procfs_room_for_arguments(tid);
	if (!room) {
		arguments->size = 0;
		return false;
	}
	if (arguments->size <= room)
		return arguments->size < room ||
		       (!strchr("/.", arguments->bytes[0]) && memchr(arguments->bytes, ' ', room));
	if (environment_is_blanked(tid)) {
		/* The first reading may have come before the blanking. */
		arguments->size = 0;
		procfs_read_arguments(tid, arguments);
		return true;
	}
	while (room > 1 && arguments->bytes[room - 1] == ' ')
		room--;
	arguments->bytes[room] = '\0';
	arguments->size = room + 1;
	return true;
}
