#include "analyzer/symbols/copies.h"

struct error *copy_string(struct catalog *to, const struct catalog *from, uint32_t *id)
{
	return *id ? catalog_add_string(to, catalog_string(from, *id), id) : NULL;
}

struct error *copy_module(struct catalog *to, const struct catalog *from, uint32_t *id)
{
	struct module module = *catalog_module(from, *id);
	module.suppressions = module.suppressions_flaw = 0;
	TRY(copy_string(to, from, &module.path));
	TRY(copy_string(to, from, &module.build_id));
	TRY(copy_string(to, from, &module.debug_source));
	return catalog_add(to, TABLE_MODULES, &module, id);
}

struct error *copy_location(struct catalog *to, const struct catalog *from, uint32_t *id)
{
	if (!*id)
		return NULL;
	struct location location = *catalog_location(from, *id);
	TRY(copy_location(to, from, &location.inlined_into));
	TRY(copy_string(to, from, &location.function));
	TRY(copy_string(to, from, &location.file));
	return catalog_add(to, TABLE_LOCATIONS, &location, id);
}

struct error *copy_frame(struct catalog *to, const struct catalog *from, uint32_t module,
			 uint32_t *id)
{
	const struct frame *frame = catalog_frame(from, *id);
	struct frame copy = { frame->address, frame->offset, module, .name = frame->name };
	TRY(copy_string(to, from, &copy.name));
	return catalog_add(to, TABLE_FRAMES, &copy, id);
}

size_t length_without_suffix(const char *name)
{
	static const char *const marks[] = { " [clone .", ".constprop.", ".isra.", ".part.",
					     ".cold",	  ".lto_priv.",	 ".llvm.", ".localalias" };
	size_t length = strlen(name);
	for (size_t index = 0; index < ARRAY_LENGTH(marks); index++) {
		const char *mark = strstr(name, marks[index]);
		if (mark && mark > name)
			length = MIN(length, (size_t)(mark - name));
	}
	return length;
}

/* Replaces the text with a copy of its first `length` bytes. */
static struct error *keep_text(struct catalog *to, const char **text, size_t length, uint32_t *id)
{
	TRY(string_table_add(&to->strings, *text, length, id));
	*text = catalog_string(to, *id);
	return NULL;
}

static struct error *copy_function(struct call_copier *copier, uint32_t module, uint32_t *id)
{
	struct catalog *to = copier->to->catalog;
	struct function function = *symbols_function(copier->from, *id);
	uint32_t name;
	TRY(keep_text(to, &function.name, length_without_suffix(function.name), &function.name_id));
	TRY(keep_text(to, &function.distinct_name, length_without_suffix(function.distinct_name),
		      &name));
	TRY(keep_text(to, &function.symbol, length_without_suffix(function.symbol), &name));
	TRY(keep_text(to, &function.module_name, STRING_MAX_LENGTH, &name));
	struct map_entry *first;
	TRY(map_insert(copier->modules, (uint64_t)catalog_module(to, module)->kind << 32 | name,
		       &first));
	function.module = first->value = first->value ?: module;
	function.module_path = catalog_string(to, catalog_module(to, function.module)->path);
	return intern_table_add(&copier->to->functions, &function, id);
}

static struct error *copy_place(struct call_copier *copier, uint32_t *id)
{
	uint32_t *known = &copier->places.items[*id];
	if (!*known) {
		struct catalog *to = copier->to->catalog;
		const struct catalog *from = copier->from->catalog;
		struct place place = *symbols_place(copier->from, *id);
		uint32_t module = catalog_frame(from, place.frame)->module;
		TRY(copy_module(to, from, &module));
		TRY(copy_frame(to, from, module, &place.frame));
		TRY(copy_string(to, from, &place.file));
		TRY(copy_function(copier, module, &place.function));
		TRY(intern_table_add(&copier->to->places, &place, known));
		++*known;
	}
	*id = *known - 1;
	return NULL;
}

struct error *copy_call(struct call_copier *copier, uint32_t *id)
{
	TRY(VECTOR_EXTEND(&copier->places, copier->from->places.count));
	TRY(VECTOR_EXTEND(&copier->calls, copier->from->calls.count));
	uint32_t *copies = copier->calls.items;
	for (; *id > CALL_CUT && !copies[*id]; *id = symbols_call(copier->from, *id)->parent)
		TRY(VECTOR_PUSH(&copier->pending, *id));
	*id = *id > CALL_CUT ? copies[*id] - 1 : *id;
	while (copier->pending.count) {
		uint32_t original = copier->pending.items[--copier->pending.count];
		struct call call = *symbols_call(copier->from, original);
		call.parent = *id;
		TRY(copy_place(copier, &call.place));
		TRY(intern_table_add_under(&copier->to->calls, call.parent, &call, id));
		copies[original] = *id + 1;
	}
	return NULL;
}

void call_copier_deinit(struct call_copier *copier)
{
	vector_deinit(&copier->places);
	vector_deinit(&copier->calls);
	vector_deinit(&copier->pending);
}
