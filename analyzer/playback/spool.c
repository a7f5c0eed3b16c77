#include "analyzer/playback/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>

const char *spool_folder(void)
{
	const char *folder = getenv("TMPDIR");
	return folder && folder[0] ? folder : "/tmp";
}

FILE *spool_create(void)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/reel-XXXXXX", spool_folder());
	int created AUTO_CLOSE = mkostemp(path, O_CLOEXEC);
	return created >= 0 && unlink(path) == 0 ? fdopen(take_descriptor(&created), "w") : NULL;
}

struct error *spool_unless_seekable(int *descriptor, const char *name)
{
	if (lseek(*descriptor, 0, SEEK_CUR) == 0)
		return NULL;
	FILE *copy AUTO_FCLOSE = spool_create();
	bool written = copy != NULL;

	char bytes[64 << 10];
	for (ssize_t size = 1; written && size;) {
		size = TEMP_FAILURE_RETRY(read(*descriptor, bytes, sizeof(bytes)));
		if (size < 0)
			return error_from_errno(errno, "cannot read %s", name);
		written = fwrite(bytes, 1, size, copy) == (size_t)size;
	}
	if (!written || fflush(copy) != 0 || dup3(fileno(copy), *descriptor, O_CLOEXEC) < 0 ||
	    lseek(*descriptor, 0, SEEK_SET) != 0)
		return error_from_errno(errno, "cannot keep a copy of %s in %s (set TMPDIR)", name,
					spool_folder());
	return NULL;
}
