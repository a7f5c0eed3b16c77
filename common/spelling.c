#include "common/spelling.h"

#include <ctype.h>
#include <string.h>

#include "common/macros.h"

enum { WORD_MAX_LENGTH = 64 };

/* Counts the insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *left, const char *right)
{
	unsigned char steps[WORD_MAX_LENGTH + 1][WORD_MAX_LENGTH + 1];
	size_t rows = strnlen(left, WORD_MAX_LENGTH);
	size_t columns = strnlen(right, WORD_MAX_LENGTH);
	for (size_t row = 0; row <= rows; row++) {
		for (size_t column = 0; column <= columns; column++) {
			if (!row || !column) {
				steps[row][column] = row + column;
				continue;
			}
			const unsigned char *from = (const unsigned char *)left + row - 1;
			const unsigned char *to = (const unsigned char *)right + column - 1;
			int best = steps[row - 1][column - 1] + (tolower(*from) != tolower(*to));
			best = MIN(best, MIN(steps[row - 1][column], steps[row][column - 1]) + 1);
			if (row > 1 && column > 1 && from[0] == to[-1] && from[-1] == to[0])
				best = MIN(best, steps[row - 2][column - 2] + 1);
			steps[row][column] = best;
		}
	}
	return steps[rows][columns];
}

void spelling_offer(struct spelling *spelling, const char *candidate)
{
	size_t length = strlen(spelling->typed);
	size_t distance = edit_distance(spelling->typed, candidate);
	/* An abbreviation counts as one slip, and about one slip in three letters is forgiven. */
	if (length >= 3 && strncasecmp(candidate, spelling->typed, length) == 0)
		distance = MIN(distance, 1);
	if (distance > (length + 1) / 3 || (spelling->best && distance >= spelling->distance))
		return;
	spelling->best = candidate;
	spelling->distance = distance;
}
