#include "format/catalog_marks.h"

#include "format/definitions.h"

struct error *catalog_marks_init(struct catalog_marks *marks, struct catalog *catalog)
{
	*marks = (struct catalog_marks){ .catalog = catalog };
	for (int table = 0; table < TABLE_COUNT; table++) {
		TRY_ALLOCATE(marks->needed[table], catalog_count(catalog, table));
		catalog_mark(marks, table, 0);
	}
	catalog_mark(marks, TABLE_STACKS, STACK_CUT);
	return NULL;
}

void catalog_marks_deinit(struct catalog_marks *marks)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		free(marks->needed[table]);
	map_deinit(&marks->sightings);
}

void catalog_mark_event(struct catalog_marks *marks, const struct event *event)
{
	catalog_mark(marks, TABLE_THREADS, event->thread);
	catalog_mark(marks, TABLE_STACKS, event->stack);
	catalog_mark(marks, TABLE_STRINGS, event->label);
}

void catalog_mark_values(struct catalog_marks *marks, enum catalog_table table,
			 const struct map *map)
{
	MAP_FOR_EACH(entry, map)
		catalog_mark(marks, table, entry->value);
}

/* Marks what the table's marked rows refer to. Ids are reused, so a parent's may be the higher. */
static void follow_references(struct catalog_marks *marks, enum catalog_table table)
{
	const struct intern_table *rows = &marks->catalog->tables[table];
	for (uint32_t first = 1; first < rows->count; first++) {
		for (uint32_t id = marks->needed[table][first] ? first : 0; id;) {
			struct row_reference references[MAX_FIELDS];
			size_t count =
				row_references(table, intern_table_row(rows, id), references);
			id = 0;
			for (const struct row_reference *to = references; count--; to++) {
				if (to->table == table && !marks->needed[table][to->id])
					id = to->id;
				catalog_mark(marks, to->table, to->id);
			}
		}
	}
}

static void mark_sightings(struct catalog_marks *marks)
{
	const struct catalog *catalog = marks->catalog;
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAMES); id++) {
		if (map_find(&marks->sightings, catalog_frame(catalog, id)->sighting))
			catalog_mark(marks, TABLE_FRAMES, id);
	}
}

struct mapped_place {
	uint64_t start;
	uint32_t image;
	uint32_t module;
	uint32_t latest; /* mapping */
};

/* A module's suppressions hold for its process even after it is unloaded. */
static struct error *mark_mappings(struct catalog_marks *marks)
{
	const struct catalog *catalog = marks->catalog;
	struct intern_table places CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&places, struct mapped_place, latest);
	for (uint32_t id = 1, index; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		if (!marks->needed[TABLE_IMAGES][mapping->image] ||
		    !(marks->needed[TABLE_MODULES][mapping->module] ||
		      module_has_suppressions(catalog_module(catalog, mapping->module))))
			continue;
		struct mapped_place key = { mapping->start, mapping->image, mapping->module, id };
		TRY(intern_table_add(&places, &key, &index));
		struct mapped_place *place = intern_table_row(&places, index);
		if (mapping->time >= catalog_mapping(catalog, place->latest)->time)
			place->latest = id;
	}
	for (uint32_t index = 0; index < places.count; index++) {
		const struct mapped_place *place = intern_table_row(&places, index);
		catalog_mark(marks, TABLE_MAPPINGS, place->latest);
		catalog_mark(marks, TABLE_MODULES, place->module);
	}
	return NULL;
}

/* The writer takes mappings in the order of their ids, so the table is rebuilt without holes. */
static struct error *retain_mappings(struct intern_table *table, const bool *keep)
{
	struct intern_table old CLEANUP(intern_table_deinit) = *table;
	intern_table_init(table, old.row_size, old.key_size);
	for (uint32_t id = 0, new_id; id < old.count; id++) {
		if (keep[id])
			TRY(intern_table_add(table, intern_table_row(&old, id), &new_id));
	}
	return NULL;
}

struct error *catalog_sweep(struct catalog_marks *marks)
{
	static_assert(offsetof(struct stack, parent) == 0,
		      "intern_table_retain looks for it there");

	struct catalog *catalog = marks->catalog;
	mark_sightings(marks);
	for (int table = TABLE_THREADS; table > TABLE_MODULES; table--)
		follow_references(marks, table);
	TRY(mark_mappings(marks));
	follow_references(marks, TABLE_MODULES);

	catalog->renamed_frames.count = 0;
	TRY(retain_mappings(&catalog->tables[TABLE_MAPPINGS], marks->needed[TABLE_MAPPINGS]));
	for (int table = TABLE_MODULES; table < TABLE_MAPPINGS; table++)
		TRY(intern_table_retain(&catalog->tables[table], marks->needed[table]));
	return string_table_retain(&catalog->strings, marks->needed[TABLE_STRINGS]);
}
