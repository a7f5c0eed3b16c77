#include "recorder/system/plain_file.h"

#include <fcntl.h>

#include "common/cleanup.h"
#include "recorder/system/path_text.h"

int open_plain_file(const char *path, int flags, struct stat *file)
{
	int place AUTO_CLOSE = open(path, O_PATH | O_CLOEXEC | flags);
	if (place < 0 || fstat(place, file) != 0 || !S_ISREG(file->st_mode))
		return -1;
	return open(path_printf("/proc/self/fd/%d", place).text, O_RDONLY | O_CLOEXEC);
}
