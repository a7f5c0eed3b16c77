#include "analyzer/symbols/dwarf/scopes.h"

#include "analyzer/symbols/dwarf/die_scanner.h"
#include "analyzer/symbols/dwarf/ranges.h"
#include "format/catalog.h"

/* Only a damaged file reaches these limits, which keep it from causing endless work. */
enum { MAX_NESTING = INLINE_MAX_DEPTH, MAX_REFERENCES = 16 };

struct walk {
	struct dwarf_unit *unit;
	const struct query_set *queries;
	scope_vector *scopes;
	struct die_scanner scanner;
	range_vector ranges;
	size_t unplaced; /* queries that are in no scope yet */
};

static void walk_deinit(struct walk *walk)
{
	die_scanner_deinit(&walk->scanner);
	vector_deinit(&walk->ranges);
}

/*
 * The name may be in another DIE: an inlined call points to its function by DW_AT_abstract_origin,
 * and a definition to its declaration by DW_AT_specification.
 */
static struct error *find_name(struct dwarf_unit *unit, Dwarf_Die die, int references,
			       const char **name)
{
	struct attribute attribute;
	TRY(dwarf_unit_attribute(unit, die, DW_AT_linkage_name, &attribute));
	if (!attribute.form && unit->version < 4)
		TRY(dwarf_unit_attribute(unit, die, DW_AT_MIPS_linkage_name, &attribute));
	if (attribute.text) {
		*name = attribute.text;
		return NULL;
	}
	if (!*name) {
		TRY(dwarf_unit_attribute(unit, die, DW_AT_name, &attribute));
		*name = attribute.text;
	}

	TRY(dwarf_unit_attribute(unit, die, DW_AT_abstract_origin, &attribute));
	if (!attribute.form)
		TRY(dwarf_unit_attribute(unit, die, DW_AT_specification, &attribute));
	if (!attribute.form)
		return NULL;
	if (references == MAX_REFERENCES)
		return error_create("references form a loop");
	Dwarf_Die target AUTO_DIE = NULL;
	TRY(dwarf_unit_follow(&unit, &attribute, &target));
	return target ? find_name(unit, target, references + 1, name) : NULL;
}

/* If the DIE holds any of the addresses, it becomes their scope. If not, *id is 0. */
static struct error *enter_scope(struct walk *walk, Dwarf_Die die, uint32_t parent, uint32_t *id)
{
	*id = 0;
	TRY(dwarf_die_ranges(walk->unit, die, &walk->ranges));
	VECTOR_FOR_EACH(range, &walk->ranges) {
		struct query_set within = query_set_within(walk->queries, *range);
		VECTOR_FOR_EACH(query, &within) {
			/* If the linker folded equal functions, the first DIE wins. */
			if (!parent && query->scope)
				continue;
			walk->unplaced -= !query->scope;
			query->scope = *id = walk->scopes->count + 1;
		}
	}
	if (!*id)
		return NULL;

	struct attribute file = { 0 };
	struct attribute line = { 0 };
	if (parent) {
		TRY(dwarf_unit_attribute(walk->unit, die, DW_AT_call_file, &file));
		TRY(dwarf_unit_attribute(walk->unit, die, DW_AT_call_line, &line));
	}
	struct scope scope = { NULL, parent, file.form ? file.number : UINT64_MAX, line.number };
	TRY(find_name(walk->unit, die, 0, &scope.function));
	return VECTOR_PUSH(walk->scopes, scope);
}

/* *scope comes in as the scope that holds the DIE, and goes out as that of its children. */
static struct error *visit(struct walk *walk, const struct scanned_die *scanned, uint32_t *scope)
{
	Dwarf_Half tag = scanned->abbreviation->tag;
	if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
		return NULL;
	uint32_t parent = tag == DW_TAG_inlined_subroutine ? *scope : 0;
	*scope = 0;
	if (!scanned->abbreviation->has_code || (tag != DW_TAG_subprogram && !parent))
		return NULL;
	Dwarf_Die die AUTO_DIE = NULL;
	TRY(dwarf_unit_die(walk->unit, scanned->offset, &die));
	return enter_scope(walk, die, parent, scope);
}

struct error *dwarf_find_scopes(struct dwarf_unit *unit, const struct query_set *queries,
				scope_vector *scopes)
{
	struct walk walk CLEANUP(walk_deinit) = {
		.unit = unit, .queries = queries, .scopes = scopes, .unplaced = queries->count
	};
	TRY(die_scanner_init(&walk.scanner, unit));
	uint32_t scope_at_depth[MAX_NESTING + 1] = { 0 };
	for (;;) {
		struct scanned_die die;
		TRY(die_scanner_next(&walk.scanner, &die));
		if (!die.abbreviation || (die.depth <= 1 && !walk.unplaced))
			return NULL;
		if (die.depth >= MAX_NESTING)
			return error_create("entries nest deeper than %d", MAX_NESTING);
		scope_at_depth[die.depth + 1] = scope_at_depth[die.depth];
		TRY(visit(&walk, &die, &scope_at_depth[die.depth + 1]));
	}
}
