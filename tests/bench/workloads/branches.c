/*
 * branches COUNT: leaks a block from each of so many distinct stacks, which are 20 calls deep. It
 * lives for over a second, so that their trends are judged.
 */
#include <stdlib.h>
#include <unistd.h>

enum { DEPTH = 20, PAUSES = 100, PAUSE_MICROSECONDS = 10000 };

static void *volatile sink;

static void left(long path, int depth);
static void right(long path, int depth);

/* The bits of the path choose the functions. */
static void (*const branches[])(long, int) = { left, right };

/* The two differ in their sizes, and the store keeps each one's last call from becoming a jump. */
__attribute__((noinline)) static void left(long path, int depth)
{
	if (depth)
		branches[path >> (depth - 1) & 1](path, depth - 1);
	sink = depth ? NULL : malloc(32);
}

__attribute__((noinline)) static void right(long path, int depth)
{
	if (depth)
		branches[path >> (depth - 1) & 1](path, depth - 1);
	sink = depth ? NULL : malloc(48);
}

int main(int argc, char **argv)
{
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	if (count < PAUSES || count > 1 << DEPTH)
		return 2;
	for (long path = 0; path < count; path++) {
		left(path, DEPTH);
		if (path % (count / PAUSES) == 0)
			usleep(PAUSE_MICROSECONDS);
	}
}
