#include "analyzer/playback/counter_names.h"

#include "common/starts_with.h"

struct error *header_list_split(struct catalog *catalog, uint32_t list, id_list *items)
{
	for (const char *at = catalog_string(catalog, list); *at;) {
		size_t length = strcspn(at, "\n");
		uint32_t id;
		TRY(string_table_add(&catalog->strings, at, length, &id));
		TRY(VECTOR_PUSH(items, id));
		at += length + (at[length] == '\n');
	}
	return NULL;
}

struct error *counter_names_init(struct counter_names *names, struct catalog *catalog,
				 const struct trace_header *header)
{
	id_list items CLEANUP(vector_deinit) = { 0 };
	TRY(header_list_split(catalog, header->counters, &items));
	*names = (struct counter_names){ .wall_time = COUNTERS_MAX };
	for (unsigned index = 0; index < items.count && index < COUNTERS_MAX; index++) {
		names->names[names->count++] = catalog_string(catalog, items.items[index]);
		if (strcmp(names->names[index], "wall-time") == 0)
			names->wall_time = MIN(names->wall_time, index);
	}
	return NULL;
}

bool counter_is_time(const char *name)
{
	/* A name may have perf's modifiers after it, as in cpu-clock:u. */
	return strcmp(name, "wall-time") == 0 || starts_with(name, "cpu-clock") ||
	       starts_with(name, "task-clock");
}
