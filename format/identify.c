#include "format/identify.h"

#include <string.h>

#include "common/macros.h"

/* A trace's signature still ends within this many bytes when each byte has become two. */
enum { HEAD_SIZE = 32 };

#define ARCHIVE "is an archive, not a trace: unpack it first"

static const struct {
	size_t offset;
	const char *magic;
	const char *verdict;
} other_files[] = {
	{ 0, "PK\3\4", ARCHIVE },
	{ 257, "ustar", ARCHIVE },
	{ 0, "\3757zXZ", ARCHIVE },
	{ 0, "PERFILE2", "is a perf.data file, not a Reel trace: open it with perf report" },
	{ 0, "v 10", "is a heaptrack file, not a Reel trace: open it with heaptrack_print" },
	{ 0, "\177ELF", "is a program, not a trace: record it with reel-record" },
};

const char *identify_by_magic(struct cursor start)
{
	for (size_t index = 0; index < ARRAY_LENGTH(other_files); index++) {
		size_t offset = other_files[index].offset;
		size_t size = strlen(other_files[index].magic);
		if (cursor_left(&start) >= offset + size &&
		    memcmp(start.at + offset, other_files[index].magic, size) == 0)
			return other_files[index].verdict;
	}
	return NULL;
}

/* These bytes of the signature survive every transfer as text, whatever it puts between them. */
static bool has_remains_of_signature(struct cursor head)
{
	const char *wanted = "REEL\x1a";
	while (*wanted && cursor_left(&head))
		wanted += cursor_byte(&head) == (uint8_t)*wanted;
	return !*wanted;
}

const char *identify_text(struct cursor start)
{
	struct cursor head = cursor_over(start.at, MIN(cursor_left(&start), HEAD_SIZE));
	if (has_remains_of_signature(head))
		return "is a trace damaged by a text-mode transfer: copy it again as binary, and "
		       "not through PowerShell's > or a terminal such as that of ssh -t";
	if (memmem(head.at, cursor_left(&head), "html", strlen("html")))
		return "is a web page, not a trace: if a download gave it, log in or use the link "
		       "to the raw file";
	return NULL;
}
