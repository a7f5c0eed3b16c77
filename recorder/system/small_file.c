#include "recorder/system/small_file.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/starts_with.h"

bool small_file_line(const char *path, char *line, size_t size)
{
	FILE *file AUTO_FCLOSE = fopen(path, "re");
	if (!file || !fgets(line, (int)size, file))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

uint64_t small_file_number(const char *path, const char *key)
{
	FILE *file AUTO_FCLOSE = fopen(path, "re");
	char line[256];
	while (file && fgets(line, sizeof(line), file)) {
		if (!starts_with(line, key))
			continue;
		char *end;
		uint64_t number = strtoull(line + strlen(key), &end, 10);
		return end == line + strlen(key) ? UINT64_MAX : number;
	}
	return UINT64_MAX;
}
