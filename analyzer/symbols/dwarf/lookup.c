#include "analyzer/symbols/dwarf/lookup.h"

#include "analyzer/symbols/dwarf/line_table.h"
#include "analyzer/symbols/dwarf/ranges.h"
#include "analyzer/symbols/dwarf/scopes.h"
#include "analyzer/symbols/dwarf/split.h"

struct lookup {
	const struct module_files *files;
	const struct dwarf_listener *listener;
	struct dwarf_file dwarf;
	struct dwarf_file dwz;
	struct split_finder splits;
	struct query_set queries;
	size_t unassigned; /* queries without a CU */
	range_vector ranges;
	scope_vector scopes;
	VECTOR(struct source_place) places;
};

static void lookup_deinit(struct lookup *lookup)
{
	vector_deinit(&lookup->places);
	vector_deinit(&lookup->scopes);
	vector_deinit(&lookup->ranges);
	split_finder_deinit(&lookup->splits);
	dwarf_file_deinit(&lookup->dwz);
	dwarf_file_deinit(&lookup->dwarf);
}

/* Reports an error that costs only some of the answers, and lets the lookup go on. */
static void tolerate(const struct lookup *lookup, struct error *error)
{
	if (error)
		lookup->listener->trouble(lookup->listener->context, error_message(error));
	error_destroy(error);
}

static struct error *as_damage(const struct debug_file *file, struct error *error)
{
	return error ? error_wrap(error, "%s is damaged", file->path) : NULL;
}

/* Assigns to the CU those queries within `lookup->ranges` that have no CU yet. */
static void assign(struct lookup *lookup, struct dwarf_unit *unit)
{
	VECTOR_FOR_EACH(range, &lookup->ranges) {
		struct query_set within = query_set_within(&lookup->queries, *range);
		VECTOR_FOR_EACH(query, &within) {
			lookup->unassigned -= !query->unit;
			query->unit = query->unit ?: unit;
		}
	}
}

static struct error *assign_by_aranges(struct lookup *lookup, bool *indexed)
{
	struct cursor index = lookup->dwarf.sections[SECTION_ARANGES];
	while (cursor_left(&index) && lookup->unassigned) {
		uint64_t offset;
		TRY(dwarf_next_aranges(&index, &offset, &lookup->ranges));
		struct dwarf_unit *unit = dwarf_file_unit_at(&lookup->dwarf, offset);
		if (!unit || unit->offset != offset)
			return error_create("the index of addresses names a unit that is missing");
		indexed[unit - lookup->dwarf.units.items] = true;
		assign(lookup, unit);
	}
	return NULL;
}

static struct error *assign_by_cu_die(struct lookup *lookup, struct dwarf_unit *unit)
{
	TRY(dwarf_unit_open(unit, NULL));
	struct error *error = dwarf_die_ranges(unit, unit->cu_die, &lookup->ranges);
	if (!error)
		assign(lookup, unit);
	dwarf_unit_close(unit);
	return error;
}

/*
 * clang writes no .debug_aranges. So for addresses that this section does not cover, the ranges are
 * read from the DIE of each CU that it does not list.
 */
static struct error *assign_units(struct lookup *lookup)
{
	const struct debug_file *source = lookup->files->dwarf;
	bool *indexed AUTO_FREE = NULL;
	TRY_ALLOCATE(indexed, lookup->dwarf.units.count);
	tolerate(lookup, as_damage(source, assign_by_aranges(lookup, indexed)));
	for (size_t index = 0; index < lookup->dwarf.units.count && lookup->unassigned; index++) {
		if (!indexed[index])
			tolerate(lookup,
				 as_damage(source,
					   assign_by_cu_die(lookup,
							    &lookup->dwarf.units.items[index])));
	}
	if (lookup->unassigned && (lookup->dwarf.units_cut || !lookup->dwarf.units.count))
		tolerate(lookup, as_damage(source, error_create("a unit's length is wrong")));
	return NULL;
}

static struct error *report_query(struct lookup *lookup, struct line_table *lines,
				  const struct query *query)
{
	if (!query->has_line && !query->scope)
		return NULL;
	lookup->places.count = 0;
	struct source_place place = { .line = query->line };
	if (query->has_line)
		TRY(line_table_path(lines, query->file, &place.file));
	for (uint32_t id = query->scope; id;) {
		const struct scope *scope = &lookup->scopes.items[id - 1];
		place.function = scope->function;
		id = scope->parent;
		if (!id)
			break;
		TRY(VECTOR_PUSH(&lookup->places, place));
		place.line = scope->call_line;
		TRY(line_table_path(lines, scope->call_file, &place.file));
	}
	TRY(VECTOR_PUSH(&lookup->places, place));
	return lookup->listener->found(lookup->listener->context, query->tag, lookup->places.items,
				       lookup->places.count);
}

static struct error *read_unit(struct lookup *lookup, struct dwarf_unit *unit,
			       const struct query_set *queries)
{
	TRY(dwarf_unit_open(unit, NULL));
	struct split_unit split CLEANUP(split_unit_deinit) = { 0 };
	tolerate(lookup, split_finder_open(&lookup->splits, unit, &split));
	lookup->scopes.count = 0;
	struct error *error = dwarf_find_scopes(split.unit ?: unit, queries, &lookup->scopes);
	if (error)
		return split.unit ? error_wrap(error, "in its split DWARF") : error;

	struct line_table lines CLEANUP(line_table_deinit) = { 0 };
	TRY(line_table_init(&lines, unit));
	TRY(line_program_run(&lines.program, queries));
	VECTOR_FOR_EACH(query, queries)
		TRY(report_query(lookup, &lines, query));
	return NULL;
}

static int compare_queries(const void *left_pointer, const void *right_pointer)
{
	const struct query *left = left_pointer;
	const struct query *right = right_pointer;
	return COMPARE((uintptr_t)left->unit, (uintptr_t)right->unit)
		       ?: COMPARE(left->address, right->address);
}

static struct error *load(struct dwarf_file *dwarf, struct debug_file *source)
{
	return as_damage(source,
			 dwarf_file_init(dwarf, source, false) ?: dwarf_file_list_units(dwarf));
}

struct error *dwarf_lookup(const struct search *search, const struct module_files *files,
			   struct query *queries, size_t count,
			   const struct dwarf_listener *listener)
{
	struct lookup lookup CLEANUP(lookup_deinit) = {
		.files = files,
		.listener = listener,
		.splits = { .search = search, .files = files },
		.queries = { queries, count, debug_file_code(files->dwarf) },
		.unassigned = count,
	};
	TRY(load(&lookup.dwarf, files->dwarf));
	if (files->dwz) {
		TRY(load(&lookup.dwz, files->dwz));
		lookup.dwarf.dwz = &lookup.dwz;
	}
	VECTOR_SORT(&lookup.queries, compare_queries);
	TRY(assign_units(&lookup));
	VECTOR_SORT(&lookup.queries, compare_queries);

	for (size_t first = lookup.unassigned; first < count;) {
		struct dwarf_unit *unit = queries[first].unit;
		struct query_set share = { queries + first, 0, lookup.queries.code };
		for (; first < count && queries[first].unit == unit; first++)
			share.count++;
		tolerate(&lookup, as_damage(files->dwarf, read_unit(&lookup, unit, &share)));
		dwarf_unit_close(unit);
		TRY(listener->progress(listener->context));
	}
	return NULL;
}
