/* The tree of `reel holders`, whose branches open and close, and the scans' blocks by kind. */
#include <inttypes.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/holder_report.h"
#include "analyzer/views/text/holder_words.h"

enum { HOLDERS_SHOWN = 2000, BREAKDOWN_ROWS_SHOWN = 20, SHARERS_SHOWN = 3 };

/* A branch starts open if it has one in so many of the bytes. */
enum { LEAST_OPEN_PART = 20 };

static struct error *write_sharers(const struct holder_report *report, const struct holder *holder,
				   FILE *file)
{
	const struct holder_tree *tree = &report->holders->tree;
	for (uint32_t index = holder->first_sharer;
	     index < MIN(holder->end_sharer, holder->first_sharer + SHARERS_SHOWN) &&
	     sharer_matters(&tree->sharers.items[index], holder);
	     index++) {
		struct buffer path CLEANUP(buffer_deinit) = { 0 };
		holder_put_path(report->symbols, tree, tree->sharers.items[index].holder, &path);
		TRY(buffer_check(&path));
		MARKUP(file, "<small>also held from {} ({})</small>", (const char *)path.bytes,
		       format_counted(tree->sharers.items[index].pointers, "pointer").text);
	}
	return NULL;
}

static struct error *write_line(const struct holder_report *report, uint32_t id, FILE *file)
{
	const struct holders *holders = report->holders;
	const struct holder *holder = holder_at(&holders->tree, id);
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	holder_put_name(report->symbols, holder, &name);
	TRY(buffer_check(&name));
	MARKUP(file, "<span class=\"name\"><code>{}</code>", (const char *)name.bytes);
	if (holder->depth == 1 && holder_report_names_programs(report))
		MARKUP(file, " <i>of {}</i>",
		       basename(symbols_string(report->symbols, holder->title.program)));
	if (holder->own.blocks > 1)
		fprintf(file, " <i>&times;%s</i>", format_count(holder->own.blocks).text);
	if (holder->title.function && holder->unrecorded.blocks)
		fprintf(file, "<small>the likely origin of %s</small>",
			format_counted(holder->unrecorded.blocks, "unrecorded block").text);
	TRY(write_sharers(report, holder, file));
	int64_t change = holders_change(holders, id);
	fprintf(file, "</span><span class=\"change\">%s</span><b>%s</b>",
		change && change != CHANGE_UNKNOWN ? format_change(change).text : "",
		format_size(holder->total.bytes).text);
	report_write_share(holder->total.bytes, holder_at(&holders->tree, 0)->total.bytes, file);
	return NULL;
}

static struct error *write_children(const struct holder_report *report, uint32_t parent, FILE *file)
{
	const struct holder_tree *tree = &report->holders->tree;
	struct block_sum rest = { 0 };
	HOLDER_FOR_EACH_CHILD(id, tree, parent) {
		const struct holder *holder = holder_at(tree, id);
		const char *class = holder->is_lost ? "holder lost" : "holder";
		if (!report->is_shown.items[id]) {
			block_sum_add(&rest, (struct block_sum){ holder->total.bytes,
								 holder->total.blocks > 0 });
			continue;
		}
		if (!holder->first_child) {
			fprintf(file, "<div class=\"%s\">", class);
			TRY(write_line(report, id, file));
			fputs("</div>\n", file);
			continue;
		}
		bool is_large =
			holder->total.bytes >= holder_at(tree, 0)->total.bytes / LEAST_OPEN_PART;
		fprintf(file, "<details%s><summary class=\"%s\">",
			is_large || (holder->is_lost && !parent) ? " open" : "", class);
		TRY(write_line(report, id, file));
		fputs("</summary>\n", file);
		TRY(write_children(report, id, file));
		fputs("</details>\n", file);
	}
	if (rest.blocks)
		fprintf(file,
			"<div class=\"holder\"><i class=\"name\">%s, which --top shows</i>"
			"<span class=\"change\"></span><b>%s</b></div>\n",
			format_counted(rest.blocks, "more holder").text,
			format_size(rest.bytes).text);
	return NULL;
}

/* The headline's "lost" is both classes together. */
static const char *class_words(const struct block_sum *totals, enum block_class class)
{
	if (class == CLASS_LOST && totals[CLASS_INDIRECT].blocks)
		return "lost directly";
	return class == CLASS_INDIRECT ? "lost indirectly" : block_class_name(class);
}

static void write_classes(const struct block_sum *totals, FILE *file)
{
	fputs("<h3>By class</h3><div class=\"card padded\"><div class=\"stacked\">", file);
	for (int class = CLASS_COUNT; class --;)
		fprintf(file, "<i class=\"%s\" style=\"flex:%" PRIu64 "\"></i>",
			block_class_name(class), totals[class].bytes);
	fputs("</div><div class=\"classes\">", file);
	for (int class = CLASS_COUNT; class --;) {
		if (totals[class].blocks)
			MARKUP(file, "<span class=\"key {}\">{} {}</span>", block_class_name(class),
			       format_size(totals[class].bytes).text, class_words(totals, class));
	}
	fputs("</div></div>\n", file);
}

static void write_breakdown(const struct report *report, const breakdown_rows *rows,
			    const char *title, FILE *file)
{
	if (!rows->count)
		return;
	fprintf(file,
		"<h3>By %s</h3><div class=\"card padded\"><table>\n"
		"<tr><th>Size<th>Blocks<th>Lost<th class=\"left wide\"></tr>\n",
		title);
	size_t shown = MIN(rows->count, report->rows ?: BREAKDOWN_ROWS_SHOWN);
	for (const struct breakdown_row *row = rows->items; row < rows->items + shown; row++) {
		struct block_sum all = sum_of_all(row->by_class);
		uint64_t lost = sum_of_lost(row->by_class).blocks;
		fprintf(file, "<tr><td>%s<td>%s<td>%s<td class=\"left\">",
			format_size(all.bytes).text, format_count(all.blocks).text,
			lost ? format_count(lost).text : "");
		if (rows == &report->holders.types)
			MARKUP(file, "<code>{}</code></tr>\n",
			       symbols_string(&report->playback->symbols, row->key));
		else
			fprintf(file, "over %s, up to %s</tr>\n", format_size(row->key / 2).text,
				format_size(row->key).text);
	}
	fputs("</table></div>\n", file);
}

struct error *report_write_holders(const struct report *report, FILE *file)
{
	const struct holders *holders = &report->holders;
	struct holder_report tree CLEANUP(holder_report_deinit) = {
		.holders = holders,
		.symbols = &report->playback->symbols,
	};
	TRY(holder_report_prune(&tree, report->rows ?: HOLDERS_SHOWN, false));
	struct buffer headline CLEANUP(buffer_deinit) = { 0 };
	holder_report_put_headline(&tree, &headline);
	TRY(buffer_check(&headline));
	MARKUP(file, "<h2>{}</h2>\n", (const char *)headline.bytes);
	report_write_warnings(&holders->warnings, file);

	fprintf(file,
		"<div class=\"card tree\"><div class=\"holder faint\"><span class=\"name\">Who "
		"keeps the memory, at %s</span><span class=\"change\">%s%s</span><span>Size</span>"
		"</div>\n",
		format_duration(holders->latest_moment).text,
		holders->changes.count ? "Since " : "",
		holders->changes.count ? format_duration(holders->first_moment).text : "");
	TRY(write_children(&tree, 0, file));
	fputs("</div>\n", file);
	write_classes(holders->scans.totals, file);
	write_breakdown(report, &holders->types, "C++ type", file);
	write_breakdown(report, &holders->sizes, "block size", file);
	return NULL;
}
