/* The text of `reel holders`, and the choice of the holders that fit a screen. */
#include "analyzer/emit/text.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/holder_report.h"
#include "analyzer/views/text/holder_words.h"

enum { HOLDERS_SHOWN = 20, GROWN_SHOWN = 3, SHARERS_WITH_TOP = 3, BREAKDOWN_ROWS_SHOWN = 5 };

/* Unless --top is given, text leaves out a holder with less of the bytes and of the growth. */
#define LEAST_SHARE 0.01

/* Takes an index in the list of what grew, whose first root grew most. */
static int64_t growth_of_root(const struct holders *holders, size_t index)
{
	return holders->changes.items[holder_at(&holders->tree, holders->grown.items[index])->root];
}

/* Growth is measured against the root that grew most. */
static double share_of(const struct holders *holders, uint32_t id)
{
	const struct holder_tree *tree = &holders->tree;
	double share = (double)holder_at(tree, id)->total.bytes /
		       (double)MAX(holder_at(tree, 0)->total.bytes, 1);
	if (!holders->grown.count)
		return share;
	return fmax(share, (double)holders->changes.items[id] / (double)growth_of_root(holders, 0));
}

static int by_share(const void *left_id, const void *right_id, void *holders)
{
	uint32_t left = *(const uint32_t *)left_id;
	uint32_t right = *(const uint32_t *)right_id;
	return COMPARE(share_of(holders, right), share_of(holders, left)) ?: COMPARE(left, right);
}

/* Returns how many holders that adds. */
static size_t show_path(struct holder_report *report, uint32_t id)
{
	size_t added = 0;
	for (; id && !report->is_shown.items[id]; added++) {
		report->is_shown.items[id] = true;
		id = holder_at(&report->holders->tree, id)->parent;
	}
	return added;
}

struct error *holder_report_prune(struct holder_report *report, size_t count, bool hides_small)
{
	const struct holders *holders = report->holders;
	const struct holder_tree *tree = &holders->tree;
	id_list order CLEANUP(vector_deinit) = { 0 };
	TRY(VECTOR_EXTEND(&report->is_shown, tree->holders.count));
	for (uint32_t id = 1; id < tree->holders.count; id++) {
		if (holder_at(tree, id)->total.blocks)
			TRY(VECTOR_PUSH(&order, id));
	}
	id_list_sort_with(&order, by_share, holders);
	size_t shown = 0;
	bool shows_loss = false;
	VECTOR_FOR_EACH(id, &order) {
		const struct holder *holder = holder_at(tree, *id);
		bool fits =
			shown < count && (!hides_small || share_of(holders, *id) >= LEAST_SHARE);
		if (fits || (holder->is_lost && !shows_loss))
			shown += show_path(report, *id);
		shows_loss |= holder->is_lost && holder->depth > 1 && report->is_shown.items[*id];
	}
	return NULL;
}

/* Writes the columns of figures, and indents the name that follows. */
static void begin_line(const struct holder_report *report, const char *size, const char *change,
		       uint32_t depth)
{
	FILE *file = report->output->file;
	fprintf(file, "%10s", size);
	if (report->holders->changes.count)
		fprintf(file, " %11s", change);
	fprintf(file, "%*s", (int)(2 * depth), "");
}

static struct error *write_sharers(const struct holder_report *report, const struct holder *holder)
{
	const struct holder_tree *tree = &report->holders->tree;
	uint32_t end = MIN(holder->end_sharer,
			   holder->first_sharer + (report->top ? SHARERS_WITH_TOP : 1));
	for (uint32_t index = holder->first_sharer; index < end; index++) {
		const struct sharer *sharer = &tree->sharers.items[index];
		if (!sharer_matters(sharer, holder))
			break;
		struct buffer path CLEANUP(buffer_deinit) = { 0 };
		holder_put_path(report->symbols, tree, sharer->holder, &path);
		TRY(buffer_check(&path));
		begin_line(report, "", "", holder->depth + 1);
		output_print(report->output, STYLE_FAINT, "also held from %s (%s)",
			     (const char *)path.bytes,
			     format_counted(sharer->pointers, "pointer").text);
		putc('\n', report->output->file);
	}
	return NULL;
}

bool holder_report_names_programs(const struct holder_report *report)
{
	const struct holder_tree *tree = &report->holders->tree;
	HOLDER_FOR_EACH_CHILD(root, tree, 0) {
		if (holder_at(tree, root)->title.program !=
		    holder_at(tree, holder_at(tree, 0)->first_child)->title.program)
			return true;
	}
	return false;
}

static struct error *write_holder(const struct holder_report *report, uint32_t id,
				  bool names_program)
{
	const struct holders *holders = report->holders;
	const struct holder *holder = holder_at(&holders->tree, id);
	FILE *file = report->output->file;
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	holder_put_name(report->symbols, holder, &name);
	TRY(buffer_check(&name));
	int64_t change = holders_change(holders, id);
	begin_line(report, format_size(holder->total.bytes).text,
		   change == CHANGE_UNKNOWN ? "" : format_change(change).text, holder->depth);
	output_print(report->output,
		     holder->depth > 1 ? STYLE_PLAIN
		     : holder->is_lost ? STYLE_RED
				       : STYLE_BOLD,
		     "%s", (const char *)name.bytes);
	if (names_program && holder->depth == 1)
		text_print(file, ", of %s",
			   basename(symbols_string(report->symbols, holder->title.program)));
	if (holder->own.blocks > 1)
		fprintf(file, "  x%s", format_count(holder->own.blocks).text);
	if (holder->title.function && holder->unrecorded.blocks)
		output_print(report->output, STYLE_FAINT, "  (the likely origin of %s)",
			     format_counted(holder->unrecorded.blocks, "unrecorded block").text);
	putc('\n', file);
	TRY(write_sharers(report, holder));
	HOLDER_FOR_EACH_CHILD(child, &holders->tree, id) {
		if (report->is_shown.items[child])
			TRY(write_holder(report, child, names_program));
	}
	return NULL;
}

static struct error *write_tree(const struct holder_report *report)
{
	const struct holder_tree *tree = &report->holders->tree;
	FILE *file = report->output->file;
	if (!holder_at(tree, 0)->first_child)
		return NULL;
	putc('\n', file);
	begin_line(report, "size", "change", 1);
	fputs("holder\n", file);
	bool names_program = holder_report_names_programs(report);
	struct block_sum rest = { 0 };
	HOLDER_FOR_EACH_CHILD(root, tree, 0) {
		if (report->is_shown.items[root])
			TRY(write_holder(report, root, names_program));
		else
			block_sum_add(&rest,
				      (struct block_sum){ holder_at(tree, root)->total.bytes, 1 });
	}
	size_t all = 0;
	size_t shown = 0;
	for (uint32_t id = 1; id < tree->holders.count; id++) {
		all += holder_at(tree, id)->total.blocks > 0;
		shown += report->is_shown.items[id];
	}
	if (shown >= all)
		return NULL;
	begin_line(report, rest.blocks ? format_size(rest.bytes).text : "", "", 1);
	if (rest.blocks)
		fprintf(file, "in %s; ", format_counted(rest.blocks, "other root").text);
	fprintf(file, "--top %zu shows all holders\n", all);
	return NULL;
}

static struct error *write_grown(const struct holder_report *report)
{
	const struct holders *holders = report->holders;
	FILE *file = report->output->file;
	if (!holders->changes.count)
		return NULL;
	bool is_partial = holders->scans.flags & SCAN_PARTIAL;
	const char *verdict = is_partial ? "No growth was found" : "No holder grew";
	fprintf(file, "\n%s from the scan at %s to that at %s%s%c\n",
		holders->grown.count ? "What grew" : verdict,
		format_duration(holders->first_moment).text,
		format_duration(holders->latest_moment).text,
		is_partial ? ", but a partial scan sees only the growth of what is lost" : "",
		holders->grown.count ? ':' : '.');
	for (size_t index = 0; index < MIN(holders->grown.count, GROWN_SHOWN); index++) {
		uint32_t id = holders->grown.items[index];
		int64_t change = growth_of_root(holders, index);
		if ((double)change < LEAST_SHARE * (double)growth_of_root(holders, 0))
			break;
		struct buffer path CLEANUP(buffer_deinit) = { 0 };
		holder_put_path(report->symbols, &holders->tree, id, &path);
		TRY(buffer_check(&path));
		text_line(file, "%10s  %s", format_change(change).text, (const char *)path.bytes);
	}
	return NULL;
}

static void write_breakdown_line(FILE *file, struct block_sum sum, const char *name,
				 struct block_sum lost)
{
	text_print(file, "%10s %11s  %s", format_size(sum.bytes).text,
		   format_count(sum.blocks).text, name);
	if (lost.blocks)
		fprintf(file, " (%s lost)",
			lost.blocks < sum.blocks ? format_count(lost.blocks).text : "all");
	putc('\n', file);
}

static void write_classes(const struct holder_report *report)
{
	static const struct {
		enum block_class block_class;
		const char *words;
	} rows[] = {
		{ CLASS_REACHABLE, "reachable" },
		{ CLASS_POSSIBLE, "possible: held by a pointer into a block, which is normal" },
		{ CLASS_LOST, "lost" },
		{ CLASS_INDIRECT, "indirect: lost with those" },
		{ CLASS_UNSCANNED, "unscanned" },
	};
	FILE *file = report->output->file;
	const struct block_sum *totals = report->holders->scans.totals;
	if (sum_of_all(totals).blocks)
		fprintf(file, "\n%10s %11s  class\n", "size", "blocks");
	for (size_t index = 0; index < ARRAY_LENGTH(rows); index++) {
		if (totals[rows[index].block_class].blocks)
			write_breakdown_line(file, totals[rows[index].block_class],
					     rows[index].words, (struct block_sum){ 0 });
	}
}

static void write_breakdown(const struct holder_report *report, bool of_types)
{
	const breakdown_rows *rows = of_types ? &report->holders->types : &report->holders->sizes;
	FILE *file = report->output->file;
	size_t shown = MIN(rows->count, report->top ?: BREAKDOWN_ROWS_SHOWN);
	if (shown)
		fprintf(file, "\n%10s %11s  %s\n", "size", "blocks",
			of_types ? "C++ type" : "block size");
	for (size_t index = 0; index < shown; index++) {
		const struct breakdown_row *row = &rows->items[index];
		char sizes[2 * sizeof(struct unit_text) + 16];
		if (!of_types)
			snprintf(sizes, sizeof(sizes), "over %s, up to %s",
				 format_size(row->key / 2).text, format_size(row->key).text);
		write_breakdown_line(
			file, sum_of_all(row->by_class),
			of_types ? ABBREVIATED(symbols_string(report->symbols, row->key)) : sizes,
			sum_of_lost(row->by_class));
	}
	if (shown < rows->count)
		fprintf(file, "%24s... and %s more\n", "", format_count(rows->count - shown).text);
}

void holder_report_put_headline(const struct holder_report *report, struct buffer *text)
{
	const struct holders *holders = report->holders;
	const struct holder_tree *tree = &holders->tree;
	struct block_sum all = sum_of_all(holders->scans.totals);
	struct block_sum lost = sum_of_lost(holders->scans.totals);
	uint32_t root = holder_at(tree, 0)->first_child;
	while (root && holder_at(tree, root)->is_lost)
		root = holder_at(tree, root)->next_sibling;
	if (holders->grown.count) {
		root = holder_at(tree, holders->grown.items[0])->root;
		if (holder_at(tree, root)->is_lost)
			buffer_printf(text, "What is lost");
		else
			holder_put_name(report->symbols, holder_at(tree, root), text);
		buffer_printf(text, " grew by %s, to ",
			      format_size(holders->changes.items[root]).text);
	} else if (root) {
		holder_put_name(report->symbols, holder_at(tree, root), text);
		buffer_printf(text, " holds ");
	}
	if (root)
		buffer_printf(text, "%s of ", format_size(holder_at(tree, root)->total.bytes).text);
	buffer_printf(text, "%s in %s", format_size(all.bytes).text,
		      format_counted(all.blocks, holders->scans.common_flags & SCAN_PARTIAL
							 ? "recorded block"
							 : "live block")
			      .text);
	if (lost.blocks && !holder_at(tree, root)->is_lost)
		buffer_printf(text, "; %s is lost", format_size(lost.bytes).text);
}

struct error *holder_report_write_text(struct holder_report *report)
{
	const struct holders *holders = report->holders;
	TRY(holder_report_prune(report, report->top ?: HOLDERS_SHOWN, !report->top));
	struct buffer headline CLEANUP(buffer_deinit) = { 0 };
	holder_report_put_headline(report, &headline);
	TRY(buffer_check(&headline));
	output_print(report->output, STYLE_BOLD, "%s", (const char *)headline.bytes);
	headline_finish(&holders->coverage, &holders->warnings, report->output);
	TRY(write_grown(report));
	TRY(write_tree(report));
	write_classes(report);
	write_breakdown(report, true);
	write_breakdown(report, false);
	return NULL;
}
