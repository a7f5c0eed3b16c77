#include "common/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>

#include "common/starts_with.h"
#include "common/string_printf.h"

#define TEMPORARY_MARK ".reel-"

enum { LONGEST_PREFIX = 200 };

int output_file_init_temporary(struct output_file *file, int folder, const char *name,
			       const char *prefix)
{
	*file = OUTPUT_FILE_NONE;
	/* There is no mkstemp that takes a folder's descriptor. */
	uint32_t random = 0;
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = getpid();
	char *temporary AUTO_FREE =
		string_printf("%.*s" TEMPORARY_MARK "%08x", LONGEST_PREFIX, prefix, random);
	char *final AUTO_FREE = strdup(name);
	if (!temporary || !final)
		return ENOMEM;

	int held AUTO_CLOSE = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	if (held < 0)
		return errno;
	int descriptor = openat(held, temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (descriptor < 0)
		return errno;
	*file = (struct output_file){ descriptor, take_descriptor(&held), TAKE(final),
				      TAKE(temporary) };
	return 0;
}

bool output_file_is_temporary(const char *name, const char *prefix)
{
	size_t length = strnlen(prefix, LONGEST_PREFIX);
	if (strncmp(name, prefix, length) != 0 || !starts_with(name + length, TEMPORARY_MARK))
		return false;
	const char *digits = name + length + strlen(TEMPORARY_MARK);
	return strspn(digits, "0123456789abcdef") == 8 && !digits[8];
}

int output_file_rename(struct output_file *file)
{
	if (file->temporary_name &&
	    renameat(file->folder, file->temporary_name, file->folder, file->name) != 0)
		return errno;
	free(TAKE(file->temporary_name));
	return 0;
}

void output_file_deinit(struct output_file *file)
{
	if (file->temporary_name)
		unlinkat(file->folder, file->temporary_name, 0);
	close_if_open(&file->descriptor);
	close_if_open(&file->folder);
	free(file->temporary_name);
	free(file->name);
	*file = OUTPUT_FILE_NONE;
}
