#include "format/catalog.h"

#include <stddef.h>
#include <string.h>

static const struct {
	size_t row_size;
	size_t key_size;
} layouts[TABLE_COUNT] = {
	[TABLE_MODULES] = { sizeof(struct module), offsetof(struct module, debug_source) },
	[TABLE_LOCATIONS] = { sizeof(struct location), offsetof(struct location, depth) },
	[TABLE_FRAMES] = { sizeof(struct frame), offsetof(struct frame, location) },
	[TABLE_STACKS] = { sizeof(struct stack), offsetof(struct stack, depth) },
	[TABLE_IMAGES] = { sizeof(struct image), offsetof(struct image, parent_pid) },
	[TABLE_THREADS] = { sizeof(struct thread), sizeof(struct thread) },
	[TABLE_MAPPINGS] = { sizeof(struct mapping), sizeof(struct mapping) },
};

static const union catalog_row zeroed;

struct error *catalog_init(struct catalog *catalog)
{
	static_assert(TABLE_STRINGS == 0 && TABLE_MODULES == 1, "the loops skip only the strings");

	*catalog = (struct catalog){ 0 };
	uint32_t id;
	TRY(string_table_add(&catalog->strings, "", 0, &id));
	for (int table = TABLE_MODULES; table < TABLE_COUNT; table++) {
		intern_table_init(&catalog->tables[table], layouts[table].row_size,
				  layouts[table].key_size);
		TRY(intern_table_add(&catalog->tables[table], &zeroed, &id));
	}
	struct stack cut = { .parent = STACK_CUT, .cut = true };
	return intern_table_add(&catalog->tables[TABLE_STACKS], &cut, &id);
}

void catalog_deinit(struct catalog *catalog)
{
	string_table_deinit(&catalog->strings);
	vector_deinit(&catalog->renamed_frames);
	for (int table = TABLE_MODULES; table < TABLE_COUNT; table++)
		intern_table_deinit(&catalog->tables[table]);
}

uint32_t catalog_used(const struct catalog *catalog, enum catalog_table table)
{
	if (table != TABLE_STRINGS)
		return intern_table_used(&catalog->tables[table]);
	return catalog->strings.strings.count - dropped_ids_count(&catalog->strings.dropped);
}

bool catalog_is_dropped(const struct catalog *catalog, enum catalog_table table, uint32_t id)
{
	if (table == TABLE_STRINGS)
		return !catalog_string(catalog, id);
	const struct intern_table *rows = &catalog->tables[table];
	return id && memcmp(intern_table_row(rows, id), &zeroed, rows->key_size) == 0;
}

uint32_t catalog_count(const struct catalog *catalog, enum catalog_table table)
{
	return table == TABLE_STRINGS ? catalog->strings.strings.count
				      : catalog->tables[table].count;
}

struct error *catalog_add_string(struct catalog *catalog, const char *text, uint32_t *id)
{
	return string_table_add(&catalog->strings, text ?: "", STRING_MAX_LENGTH, id);
}

struct error *catalog_add_passing_string(struct catalog *catalog, const char *text, uint32_t *id)
{
	return string_table_add_passing(&catalog->strings, text ?: "", STRING_MAX_LENGTH, id);
}

struct error *catalog_add_stack(struct catalog *catalog, uint32_t parent, uint32_t frame,
				uint32_t *id)
{
	const struct stack *caller = catalog_stack(catalog, parent);
	if (!frame)
		return error_create("a stack lacks its frame");
	if (parent > STACK_CUT && !caller->depth)
		return error_create(STALE_ID);
	if (caller->depth >= STACK_MAX_DEPTH)
		return error_create("a stack is deeper than the limit of %d", STACK_MAX_DEPTH);
	struct stack stack = { parent, frame, caller->depth + 1, caller->cut };
	return intern_table_add_under(&catalog->tables[TABLE_STACKS], parent, &stack, id);
}

static struct error *add_location(struct catalog *catalog, struct location location, uint32_t *id)
{
	location.depth = catalog_location(catalog, location.inlined_into)->depth + 1;
	if (location.depth > INLINE_MAX_DEPTH)
		return error_create("inlining is deeper than the limit of %d", INLINE_MAX_DEPTH);
	return intern_table_add(&catalog->tables[TABLE_LOCATIONS], &location, id);
}

struct error *catalog_add(struct catalog *catalog, enum catalog_table table, const void *row,
			  uint32_t *id)
{
	if (table == TABLE_STACKS) {
		const struct stack *stack = row;
		return catalog_add_stack(catalog, stack->parent, stack->frame, id);
	}
	if (table == TABLE_LOCATIONS)
		return add_location(catalog, *(const struct location *)row, id);
	return intern_table_add(&catalog->tables[table], row, id);
}

struct error *catalog_rename_frame(struct catalog *catalog, uint32_t id, uint32_t name,
				   bool is_unconfirmed)
{
	struct frame *frame = catalog_frame(catalog, id);
	if (frame->later_name == name && !frame->is_unconfirmed == !is_unconfirmed)
		return NULL;
	frame->later_name = name;
	frame->is_unconfirmed = is_unconfirmed;
	return VECTOR_PUSH(&catalog->renamed_frames, id);
}
