#include "recorder/stacks/python_places.h"

#include "common/safe_text.h"
#include "recorder/stacks/stack_cache.h"

/*
 * A process can make code without end. Most of that has no file, and must not crowd out the code
 * that has one.
 */
enum { MOST_GENERATED_PLACES = 1 << 14, MOST_PLACES = 1 << 17 };

#define UNKNOWN_NAME "[unknown Python function]"
#define UNKNOWN_FILE "[unknown Python file]"

static struct error *add_text(struct catalog *catalog, const uint8_t *bytes,
			      struct python_text text, const char *if_empty, uint32_t *id)
{
	enum { REPLACEMENT = 0xfffd };

	char utf8[4 * PYTHON_MAX_FILE + 1] = { 0 };
	char *end = utf8;
	size_t count = text.width && text.width <= sizeof(uint32_t) ? text.size / text.width : 0;
	for (size_t index = 0; index < count; index++) {
		uint32_t character = 0;
		memcpy(&character, bytes + index * text.width, text.width);
		/* Python spells the bytes of a path that is not UTF-8 as surrogates. */
		if (!character || !utf8_put(&end, character))
			utf8_put(&end, REPLACEMENT);
	}
	return catalog_add_passing_string(catalog, *utf8 ? utf8 : if_empty, id);
}

static struct error *add_frame(struct catalog *catalog, const struct python_place *place,
			       uint32_t *id)
{
	struct module module = { .kind = MODULE_PYTHON };
	struct frame frame = { .address = place->line };
	TRY(add_text(catalog, place->texts, place->name, UNKNOWN_NAME, &frame.name));
	TRY(add_text(catalog, place->texts + place->name.size, place->file, UNKNOWN_FILE,
		     &module.path));
	TRY(catalog_add(catalog, TABLE_MODULES, &module, &frame.module));
	struct location location = { .file = module.path, .line = place->line };
	TRY(catalog_add(catalog, TABLE_LOCATIONS, &location, &frame.location));
	return catalog_add(catalog, TABLE_FRAMES, &frame, id);
}

struct error *python_place_take(struct catalog *catalog, struct process *process, const void *bytes,
				size_t size)
{
	struct python_place place = { 0 };
	memcpy(&place, bytes, MIN(size, sizeof(place)));
	if (place.name.size > PYTHON_MAX_NAME || place.file.size > PYTHON_MAX_FILE)
		return NULL;
	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	if (map_find(&cache->python.frames, place.word) || !place.name.size)
		return NULL;
	bool is_generated = place.texts[place.name.size] == '<' &&
			    !starts_with((const char *)place.texts + place.name.size, "<frozen ");
	if (cache->python.frames.count >= MOST_PLACES ||
	    (is_generated && cache->python.generated_count >= MOST_GENERATED_PLACES))
		return NULL;
	cache->python.generated_count += is_generated;
	uint32_t frame;
	TRY(add_frame(catalog, &place, &frame));
	return map_set(&cache->python.frames, place.word, frame);
}

struct error *python_place_unknown(struct catalog *catalog, uint32_t *frame)
{
	return add_frame(catalog, &(struct python_place){ 0 }, frame);
}
