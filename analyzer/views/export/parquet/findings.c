/*
 * The table of findings, as `reel leaks --merge` adds them up.
 *
 * Only the file that holds a process's exit has its leaks, while every file has those of a process
 * that runs. So a finding has a row for the running processes, and one for each segment with exits.
 */
#include "analyzer/playback/event_names.h"
#include "analyzer/views/export/parquet/tables.h"

static const struct table_column columns[] = {
	{ "segment", CELL_NUMBER },
	{ "finding", CELL_NUMBER },
	{ "function", CELL_TEXT },
	{ "module", CELL_TEXT },
	{ "file", CELL_TEXT },
	{ "line", CELL_NUMBER },
	{ "stack_hash", CELL_TEXT },
	{ "program", CELL_TEXT },
	{ "space", CELL_TEXT },
	{ "cache", CELL_TEXT },
	{ "trend", CELL_TEXT },
	{ "reason", CELL_TEXT },
	{ "bytes_per_second", CELL_REAL },
	{ "bytes", CELL_NUMBER },
	{ "blocks", CELL_NUMBER },
	{ "bytes_variance", CELL_REAL },
	{ "lost_bytes", CELL_NUMBER },
	{ "oldest_age_ns", CELL_NUMBER },
	{ "uncertain", CELL_FLAG },
};

#define STILL_RUNNING UINT64_MAX

/* The part of a finding that makes a row. */
struct share {
	uint64_t segment;
	/* Not part of the share's identity: */
	uint64_t bytes;
	uint64_t blocks;
	double variance;
	uint64_t lost_bytes;
	uint64_t oldest_age;
	bool uncertain;
};

static struct error *share_out(const struct tables *tables, const struct profile *leaks,
			       const struct finding *finding, struct intern_table *shares)
{
	uint32_t id;
	VECTOR_FOR_EACH(site, &finding->sites) {
		const struct profile_entry *entry = &leaks->entries.items[*site];
		const struct map_entry *exit = map_find(&tables->exit_segments, entry->image);
		TRY(intern_table_add(
			shares, &(struct share){ .segment = exit ? exit->value : STILL_RUNNING },
			&id));
		struct share *share = intern_table_row(shares, id);
		struct classes classes = entry_classes(leaks, entry);
		share->bytes += entry->value;
		share->blocks += entry->count;
		share->variance += entry->variance;
		share->lost_bytes += classes_lost(&classes);
		share->oldest_age = MAX(share->oldest_age, entry->oldest_age);
		share->uncertain |= entry_is_uncertain(entry);
	}
	/* Growth that a shutdown has freed leaves no site. */
	return shares->count
		       ? NULL
		       : intern_table_add(shares, &(struct share){ .segment = STILL_RUNNING }, &id);
}

static struct error *write_finding(struct tables *tables, const struct profile *leaks, size_t index)
{
	static const struct place nowhere;

	const struct finding *finding = &leaks->separate_findings.items[index];
	struct intern_table shares CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&shares, struct share, bytes);
	TRY(share_out(tables, leaks, finding, &shares));

	const struct symbols *symbols = leaks->symbols;
	const struct call *node = symbols_call(symbols, finding->call);
	const struct place *place = node->depth ? symbols_place(symbols, node->place) : &nowhere;
	char *function AUTO_FREE = NULL;
	TRY(matched_name_copy(symbols, finding->call, &function));
	uint64_t whole;
	TRY(stack_hash(tables, finding->whole_call, &whole));
	struct id_text hash = format_id(whole);
	struct reason_text reason = verdict_reason(&finding->verdict);
	for (uint32_t id = 0; id < shares.count; id++) {
		const struct share *share = intern_table_row(&shares, id);
		double part = finding->bytes ? (double)share->bytes / (double)finding->bytes
					     : 1 / (double)shares.count;
		struct cell cells[ARRAY_LENGTH(columns)] = {
			cell_if(share->segment != STILL_RUNNING, share->segment),
			cell_number(index + 1),
			cell_text(function),
			cell_text(node->depth ? call_function(symbols, node)->module_path : NULL),
			string_cell(tables, place->file),
			cell_unless_zero(place->line),
			cell_text(hash.text),
			program_cell(tables, finding->image),
			cell_text(space_name(leaks->space)),
			string_cell(tables, finding->label),
			cell_text(trend_name(verdict_trend(&finding->verdict))),
			cell_text(reason.text),
			cell_real(finding_is_growing(finding) ? finding->verdict.rate * part : NAN),
			cell_number(share->bytes),
			cell_number(share->blocks),
			cell_real(share->variance),
			cell_if(profile_has_scan(leaks), share->lost_bytes),
			cell_number(share->oldest_age),
			cell_number(share->uncertain),
		};
		TRY(table_add_row(&tables->findings, cells));
	}
	return NULL;
}

struct error *findings_write(struct tables *tables, const struct profile *leaks)
{
	TRY(table_open(tables, &tables->findings, "findings", columns, ARRAY_LENGTH(columns)));
	for (size_t index = 0; leaks && index < leaks->separate_findings.count; index++)
		TRY(write_finding(tables, leaks, index));
	return NULL;
}
