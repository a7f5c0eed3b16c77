/* opendir for a path that counts from a folder's descriptor. */
#pragma once

#include <fcntl.h>

#include "common/cleanup.h"

static inline DIR *open_listing(int folder, const char *path)
{
	int descriptor AUTO_CLOSE = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
	if (listing)
		take_descriptor(&descriptor);
	return listing;
}
