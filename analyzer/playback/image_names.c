#include "analyzer/playback/image_names.h"

#include <string.h>

const char *image_full_name(const struct catalog *catalog, uint32_t image)
{
	const struct image *row = catalog_image(catalog, image);
	return catalog_string(catalog, row->title ?: row->command ?: row->executable);
}

const char *image_short_name(const struct catalog *catalog, uint32_t image)
{
	const struct image *row = catalog_image(catalog, image);
	return row->executable && !row->title ? basename(catalog_string(catalog, row->executable))
					      : image_full_name(catalog, image);
}

uint32_t playback_sole_image(const struct playback *playback)
{
	const struct catalog *catalog = playback->catalog;
	uint32_t latest = 0;
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_IMAGES); id++) {
		const struct image *image = catalog_image(catalog, id);
		if (!playback_selects(playback, id))
			continue;
		if (latest && image->pid != catalog_image(catalog, latest)->pid)
			return 0;
		if (image->start_time >= catalog_image(catalog, latest)->start_time)
			latest = id;
	}
	return latest;
}
