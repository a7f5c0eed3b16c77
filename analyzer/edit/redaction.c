#include "analyzer/edit/redaction.h"

#include "analyzer/playback/counter_names.h"
#include "analyzer/symbols/python_paths.h"
#include "common/starts_with.h"
#include "common/string_printf.h"
#include "common/units.h"

#define KERNEL_HALF (UINT64_C(1) << 63)

/* Renumbered objects lie this far apart, which is more than kmalloc gives, so none overlap. */
#define OBJECT_SPACING (UINT64_C(1) << 28)

/* What can stand in front of a path within a text. */
static const char openers[] = " :=('\"`<[";

static const char *text_of(const struct redaction *redaction, uint32_t id)
{
	return catalog_string(redaction->source, id);
}

static struct error *keep_text(struct redaction *redaction, uint32_t *id)
{
	return catalog_add_string(&redaction->catalog, text_of(redaction, *id), id);
}

static struct error *keep_file_name(struct redaction *redaction, uint32_t *id)
{
	/* Findings tell Python's libraries from the program by these folders. */
	const char *installed = python_installed_part(text_of(redaction, *id));
	if (installed)
		return catalog_add_string(&redaction->catalog, installed, id);
	/* Code that was built on Windows has backslashes in its source paths. */
	const char *name = basename(text_of(redaction, *id));
	const char *backslash = strrchr(name, '\\');
	return catalog_add_string(&redaction->catalog, backslash ? backslash + 1 : name, id);
}

/*
 * A folder's name can hold spaces, so nothing tells where one path ends and the next begins. All
 * goes from the word with the first slash to the last slash.
 */
static struct error *add_without_folders(struct redaction *redaction, const char *slash,
					 uint32_t *id)
{
	if (!slash)
		return keep_text(redaction, id);
	const char *text = text_of(redaction, *id);
	const char *start = slash;
	while (start > text && !strchr(openers, start[-1]))
		start--;
	char *result AUTO_FREE = string_printf("%.*s%s", (int)(start - text), text, basename(text));
	return result ? catalog_add_string(&redaction->catalog, result, id) : error_no_memory();
}

struct error *redact_message(struct redaction *redaction, uint32_t *id)
{
	return add_without_folders(redaction, strchr(text_of(redaction, *id), '/'), id);
}

/* "(lambda at /src/a.cpp:1:2)" holds a path, but "operator/" and "net/http.Get" do not. */
static struct error *redact_function(struct redaction *redaction, uint32_t *id)
{
	const char *name = text_of(redaction, *id);
	const char *slash = name;
	while ((slash = strchr(slash, '/')) && slash > name && !strchr(openers, slash[-1]) &&
	       slash[-1] != '.')
		slash++;
	return add_without_folders(redaction, slash, id);
}

/* "user:/a/tool:main" and "user:/b/tool:main" have totals of their own, so one gets a number. */
static struct error *redact_counted_function(struct redaction *redaction, uint32_t *id)
{
	struct map_entry *known;
	TRY(map_insert(&redaction->function_labels, *id, &known));
	if (!known->value && *id) {
		TRY(redact_message(redaction, id));
		const char *plain = catalog_string(&redaction->catalog, *id);
		while (map_find(&redaction->labels_taken, *id) || !*id) {
			struct map_entry *uses;
			struct buffer numbered CLEANUP(buffer_deinit) = { 0 };
			TRY(map_insert(&redaction->labels_taken, *id, &uses));
			buffer_printf(&numbered, "%.*s #%u", STRING_MAX_LENGTH / 2, plain,
				      (unsigned)++uses->value + 1);
			TRY(buffer_check(&numbered));
			TRY(catalog_add_string(&redaction->catalog, (char *)numbered.bytes, id));
		}
		TRY(map_set(&redaction->labels_taken, *id, 0));
		known->value = *id;
	}
	*id = known->value;
	return NULL;
}

static struct error *redact_function_list(struct redaction *redaction, struct catalog *source,
					  uint32_t *list)
{
	struct buffer result CLEANUP(buffer_deinit) = { 0 };
	id_list items CLEANUP(vector_deinit) = { 0 };
	TRY(header_list_split(source, *list, &items));
	VECTOR_FOR_EACH(id, &items) {
		TRY(redact_counted_function(redaction, id));
		buffer_printf(&result, "%s%s", result.size ? "\n" : "",
			      catalog_string(&redaction->catalog, *id));
	}
	TRY(buffer_check(&result));
	return catalog_add_string(&redaction->catalog, (char *)result.bytes, list);
}

struct error *redaction_init(struct redaction *redaction, struct catalog *source,
			     struct trace_header *header, uint64_t secret)
{
	/* The pages' shift is a multiple of every page size, and too small to wrap a range. */
	*redaction =
		(struct redaction){ .source = source, .page_shift = secret >> 2 & ~(64 * KIB - 1) };
	TRY(catalog_init(&redaction->catalog));

	header->redacted = 1;
	header->host = header->command = header->labels = 0;
	uint32_t *kept[] = { &header->recorder,
			     &header->kernel,
			     &header->architecture,
			     &header->heap_method,
			     &header->cpu_event,
			     &header->counters,
			     &header->unavailable_counters };
	for (size_t index = 0; index < ARRAY_LENGTH(kept); index++)
		TRY(keep_text(redaction, kept[index]));
	return redact_function_list(redaction, source, &header->counted_functions);
}

void redaction_deinit(struct redaction *redaction)
{
	catalog_deinit(&redaction->catalog);
	for (int table = 0; table < TABLE_COUNT; table++)
		vector_deinit(&redaction->ids[table]);
	map_deinit(&redaction->function_labels);
	map_deinit(&redaction->labels_taken);
	map_deinit(&redaction->kernel_addresses);
}

/* Numbers addresses in the order in which they appear, which tells nothing about them. */
static struct error *renumber(struct redaction *redaction, uint64_t *address)
{
	struct map_entry *entry;
	TRY(map_insert(&redaction->kernel_addresses, *address, &entry));
	if (!entry->value)
		entry->value = redaction->kernel_addresses.count;
	*address = entry->value;
	return NULL;
}

static void translate(const struct redaction *redaction, enum catalog_table table, uint32_t *id)
{
	*id = redaction->ids[table].items[*id];
}

/* Only the patterns without a folder stay. Cut down to a file name, one would match too much. */
static struct error *redact_suppressions(struct redaction *redaction, struct module *module)
{
	struct buffer kept CLEANUP(buffer_deinit) = { 0 };
	for (const char *line = text_of(redaction, module->suppressions); *line;
	     line += strcspn(line, "\r\n")) {
		line += strspn(line, " \t\r\n");
		/* A # within a word belongs to a name; any other starts a comment. */
		int length = 0;
		while (!strchr("\r\n", line[length]) &&
		       (line[length] != '#' || (length && !strchr(" \t", line[length - 1]))))
			length++;
		if (starts_with(line, "leak:") && strcspn(line, "/\\") >= (size_t)length)
			buffer_printf(&kept, "%.*s\n", length, line);
		else if (length)
			module->suppressions_flaw = SUPPRESSIONS_REDACTED;
	}
	TRY(buffer_check(&kept));
	return catalog_add_string(&redaction->catalog, (char *)kept.bytes, &module->suppressions);
}

static struct error *copy_module(struct redaction *redaction, uint32_t *id)
{
	struct module module = *catalog_module(redaction->source, *id);
	TRY(keep_file_name(redaction, &module.path));
	TRY(keep_text(redaction, &module.build_id));
	TRY(redact_suppressions(redaction, &module));
	TRY(keep_file_name(redaction, &module.debug_source));
	return catalog_add(&redaction->catalog, TABLE_MODULES, &module, id);
}

static struct error *copy_location(struct redaction *redaction, uint32_t *id)
{
	struct location location = *catalog_location(redaction->source, *id);
	TRY(redact_function(redaction, &location.function));
	TRY(keep_file_name(redaction, &location.file));
	translate(redaction, TABLE_LOCATIONS, &location.inlined_into);
	return catalog_add(&redaction->catalog, TABLE_LOCATIONS, &location, id);
}

static struct error *copy_frame(struct redaction *redaction, uint32_t *id)
{
	struct frame frame = *catalog_frame(redaction->source, *id);
	if (frame.address >= KERNEL_HALF) {
		/* Frames of one nameless function are matched by where it starts. */
		frame.address -= frame.offset;
		TRY(renumber(redaction, &frame.address));
		frame.address += KERNEL_HALF + frame.offset;
	}
	translate(redaction, TABLE_MODULES, &frame.module);
	TRY(redact_function(redaction, &frame.name));
	TRY(redact_function(redaction, &frame.later_name));
	translate(redaction, TABLE_LOCATIONS, &frame.location);
	return catalog_add(&redaction->catalog, TABLE_FRAMES, &frame, id);
}

static struct error *copy_stack(struct redaction *redaction, uint32_t *id)
{
	if (*id == STACK_CUT)
		return NULL;
	struct stack stack = *catalog_stack(redaction->source, *id);
	translate(redaction, TABLE_STACKS, &stack.parent);
	translate(redaction, TABLE_FRAMES, &stack.frame);
	*id = stack.parent;
	return stack.frame ? catalog_add(&redaction->catalog, TABLE_STACKS, &stack, id) : NULL;
}

static struct error *copy_image(struct redaction *redaction, uint32_t *id)
{
	struct image image = *catalog_image(redaction->source, *id);
	TRY(keep_file_name(redaction, &image.executable));
	image.command = image.executable;
	image.title = 0;
	return catalog_add(&redaction->catalog, TABLE_IMAGES, &image, id);
}

static struct error *copy_thread(struct redaction *redaction, uint32_t *id)
{
	struct thread thread = *catalog_thread(redaction->source, *id);
	translate(redaction, TABLE_IMAGES, &thread.image);
	TRY(keep_text(redaction, &thread.name));
	return catalog_add(&redaction->catalog, TABLE_THREADS, &thread, id);
}

static struct error *copy_mapping(struct redaction *redaction, uint32_t *id)
{
	struct mapping mapping = *catalog_mapping(redaction->source, *id);
	*id = 0;
	if (!mapping.image || mapping.start >= KERNEL_HALF ||
	    module_in_kernel(catalog_module(redaction->source, mapping.module)))
		return NULL;
	translate(redaction, TABLE_IMAGES, &mapping.image);
	translate(redaction, TABLE_MODULES, &mapping.module);
	return catalog_add(&redaction->catalog, TABLE_MAPPINGS, &mapping, id);
}

static struct error *copy_later_names(struct redaction *redaction)
{
	const id_list *renamed = &redaction->source->renamed_frames;
	while (redaction->renamings_seen < renamed->count) {
		uint32_t id = renamed->items[redaction->renamings_seen++];
		struct frame frame = *catalog_frame(redaction->source, id);
		translate(redaction, TABLE_FRAMES, &id);
		TRY(redact_function(redaction, &frame.later_name));
		TRY(catalog_rename_frame(&redaction->catalog, id, frame.later_name,
					 frame.is_unconfirmed));
	}
	return NULL;
}

struct error *redaction_catch_up(struct redaction *redaction)
{
	static struct error *(*const copy[TABLE_COUNT])(struct redaction *, uint32_t *) = {
		[TABLE_MODULES] = copy_module,	 [TABLE_LOCATIONS] = copy_location,
		[TABLE_FRAMES] = copy_frame,	 [TABLE_STACKS] = copy_stack,
		[TABLE_IMAGES] = copy_image,	 [TABLE_THREADS] = copy_thread,
		[TABLE_MAPPINGS] = copy_mapping,
	};
	/* A row refers only to earlier tables, and to earlier rows of its own. */
	for (int table = TABLE_MODULES; table < TABLE_COUNT; table++) {
		while (redaction->ids[table].count < catalog_count(redaction->source, table)) {
			uint32_t id = redaction->ids[table].count;
			if (id)
				TRY(copy[table](redaction, &id));
			TRY(VECTOR_PUSH(&redaction->ids[table], id));
		}
	}
	return copy_later_names(redaction);
}

struct error *redact_event(struct redaction *redaction, struct event *event)
{
	translate(redaction, TABLE_THREADS, &event->thread);
	translate(redaction, TABLE_STACKS, &event->stack);
	if (event_space(event) == SPACE_SLAB) {
		TRY(renumber(redaction, &event->block.address));
		event->block.address *= OBJECT_SPACING;
	}
	/* Pages are freed in parts, so their distances have to stay. */
	if (event_space(event) == SPACE_PAGE)
		event->block.address += redaction->page_shift;

	if (!event->label)
		return NULL;
	if (event->kind == EVENT_COUNTERS)
		return redact_counted_function(redaction, &event->label);
	bool is_of_scan = event->kind == EVENT_SCAN;
	if (is_of_scan && (event->scan_record == SCAN_TYPE || event->scan_record == SCAN_HOLDER))
		return redact_function(redaction, &event->label);
	/* These are the names of slab caches and of threads. */
	if (event_is_memory(event) || (is_of_scan && event->scan_record == SCAN_ROOT))
		return keep_text(redaction, &event->label);
	return redact_message(redaction, &event->label);
}
