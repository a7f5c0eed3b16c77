#include "analyzer/emit/text.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/text/diff_report.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/profile_output.h"

enum { ROWS_SHOWN = 20, STACKS_SHOWN = 5, COLUMN = 14 };

struct page {
	const struct comparison *comparison;
	const struct profile *profile; /* either, for its unit */
	const struct output *output;
	uint64_t top;
	bool shows_rates;
};

static bool has_changed(const struct change *change)
{
	return change->values[AFTER] != change_expected(change);
}

static void write_change(const struct page *page, const struct change *change, int width)
{
	uint64_t expected = change_expected(change);
	uint64_t after = change->values[AFTER];
	char text[sizeof(struct unit_text) + 1] = "0";
	if (has_changed(change))
		snprintf(text, sizeof(text), "%c%s", after > expected ? '+' : '-',
			 profile_format(page->profile, change_size(expected, after)).text);
	if (has_changed(change) && !change_is_noise(page->comparison, change))
		output_style(page->output, after > expected ? STYLE_RED : STYLE_GREEN);
	fprintf(page->output->file, "%*s", width, text);
	output_style(page->output, STYLE_PLAIN);
}

static struct unit_text format_per_second(const struct page *page, const struct change *change,
					  enum side side)
{
	double rate = (double)change->values[side] * SECOND /
		      (double)profile_length(page->comparison->profiles[side]);
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%.40s/s",
		 profile_format(page->profile, round_unsigned(rate)).text);
	return result;
}

static const char *remark_on(const struct page *page, const struct change *change)
{
	static const char *const remarks[2][2] = {
		{ "", " (uncertain)" },
		{ " (within the noise)", " (within the noise, uncertain)" },
	};
	return remarks[has_changed(change) && change_is_noise(page->comparison, change)]
		      [change->uncertain];
}

static struct unit_text format_growth(const struct profile *profile)
{
	if (profile->growth > 0)
		return format_rate(profile->growth);
	VECTOR_FOR_EACH(finding, &profile->findings) {
		if (verdict_is_suspect(&finding->verdict))
			return (struct unit_text){ "unknown" };
	}
	return (struct unit_text){ "none" };
}

static void write_lengths(const struct page *page)
{
	const struct comparison *comparison = page->comparison;
	struct profile *const *profiles = comparison->profiles;
	FILE *file = page->output->file;
	fprintf(file, "  the lengths differ, %s and %s: ",
		format_duration(profile_length(profiles[BEFORE])).text,
		format_duration(profile_length(profiles[AFTER])).text);
	if (cost_is_of_leaks(page->profile->cost))
		fprintf(file, "growth is %s before and %s after",
			format_growth(profiles[BEFORE]).text, format_growth(profiles[AFTER]).text);
	else
		fprintf(file, "the rate is %s before and %s after",
			format_per_second(page, &comparison->total, BEFORE).text,
			format_per_second(page, &comparison->total, AFTER).text);
	fputs(comparison->scale != 1 ? "; changes are for equal lengths\n"
				     : "; both ran to their end, so changes are of the totals\n",
	      file);
}

static struct error *write_heading(const struct page *page)
{
	const struct comparison *comparison = page->comparison;
	const struct change *total = &comparison->total;
	FILE *file = page->output->file;
	fprintf(file, "%s: ", cost_name(page->profile->cost));
	if (has_changed(total))
		write_change(page, total, 0);
	else
		fputs("no change in the total", file);
	if (change_expected(total) && has_changed(total))
		fprintf(file, " (%+.1f%%)",
			100 * ((double)total->values[AFTER] / (double)change_expected(total) - 1));
	uint64_t margin = comparison_margin(comparison, total);
	if (margin)
		fprintf(file, ", give or take %s", profile_format(page->profile, margin).text);
	if (has_changed(total) && change_is_noise(comparison, total))
		fputs(", which is within the noise", file);
	fputs(comparison->profiles[BEFORE]->uncertain || comparison->profiles[AFTER]->uncertain
		      ? ", uncertain\n"
		      : "\n",
	      file);

	for (int side = BEFORE; side < SIDES; side++) {
		const struct profile *profile = comparison->profiles[side];
		struct buffer headline CLEANUP(buffer_deinit) = { 0 };
		TRY(profile_headline(profile, &headline));
		text_print(file, "  %-7s %s (",
			   side == BEFORE ? "before:" : "after:", (const char *)headline.bytes);
		coverage_write_text(&profile->coverage, file);
		fputs(")\n", file);
	}
	if (page->shows_rates)
		write_lengths(page);
	warnings_write_text(&comparison->warnings, page->output);
	return NULL;
}

static void write_sides(const struct page *page, const struct change *change)
{
	for (int side = BEFORE; side < SIDES; side++)
		fprintf(page->output->file, " %*s", COLUMN,
			page->shows_rates && !cost_is_of_leaks(page->profile->cost)
				? format_per_second(page, change, side).text
				: profile_format(page->profile, change->values[side]).text);
}

static void write_findings(const struct page *page)
{
	FILE *file = page->output->file;
	size_t shown = 0;
	VECTOR_FOR_EACH(finding, &page->comparison->findings) {
		const struct finding_change *sides = finding->sides;
		if (!has_changed(&finding->change) && !sides->is_growing[BEFORE] &&
		    !sides->is_growing[AFTER])
			continue;
		if (shown == (page->top ?: ROWS_SHOWN))
			break;
		if (!shown++)
			fprintf(file, "\n%*s %*s %*s %*s %*s  finding\n", COLUMN, "change", COLUMN,
				"before", COLUMN, "after", COLUMN, "growth before", COLUMN,
				"growth after");
		write_change(page, &finding->change, COLUMN);
		write_sides(page, &finding->change);
		for (int side = BEFORE; side < SIDES; side++)
			fprintf(file, " %*s", COLUMN,
				sides->is_growing[side] ? format_rate(sides->rate[side]).text
							: "-");
		text_line(file, "  %s%s", ABBREVIATED(sides->function),
			  remark_on(page, &finding->change));
	}
}

static void write_functions(const struct page *page)
{
	FILE *file = page->output->file;
	for (size_t index = 0;
	     index < MIN(page->comparison->functions.count, page->top ?: ROWS_SHOWN); index++) {
		const struct function_change *function = &page->comparison->functions.items[index];
		if (!has_changed(&function->self) &&
		    (cost_has_waits(page->profile->cost) || !has_changed(&function->total)))
			break;
		if (!index)
			fprintf(file, "\n%*s %*s %*s %*s  function\n", COLUMN, "self change",
				COLUMN, "before", COLUMN, "after", COLUMN, "total change");
		write_change(page, &function->self, COLUMN);
		write_sides(page, &function->self);
		write_change(page, &function->total, COLUMN + 1);
		text_line(file, "  %s%s", ABBREVIATED(function->name),
			  remark_on(page, has_changed(&function->self) ? &function->self
								       : &function->total));
	}
}

static void write_stacks(const struct page *page)
{
	const struct name_tree *tree = &page->comparison->tree;
	FILE *file = page->output->file;
	for (size_t index = 0;
	     index < MIN(page->comparison->stacks.count, page->top ?: STACKS_SHOWN); index++) {
		const struct stack_change *stack = &page->comparison->stacks.items[index];
		if (!has_changed(&stack->change))
			break;
		putc('\n', file);
		int indent = fprintf(file, "%zu. ", index + 1) + 2;
		write_change(page, &stack->change, 0);
		fprintf(file, ", from %s",
			profile_format(page->profile, stack->change.values[BEFORE]).text);
		if (stack->change.of_length)
			fprintf(file, " (%s for an equal length)",
				profile_format(page->profile, change_expected(&stack->change))
					.text);
		fprintf(file, " to %s%s\n",
			profile_format(page->profile, stack->change.values[AFTER]).text,
			remark_on(page, &stack->change));
		for (uint32_t node = stack->node; node; node = name_tree_node(tree, node)->parent)
			text_line(file, "%*s%s", indent, "",
				  ABBREVIATED(name_tree_name(tree, node)));
	}
}

struct error *diff_write_text(const struct comparison *comparison, uint64_t top,
			      const struct output *output)
{
	const struct profile *profile = comparison->profiles[AFTER];
	struct page page = { comparison, profile, output, top,
			     lengths_differ(comparison->profiles) && profile->cost != COST_PEAK };
	TRY(write_heading(&page));
	if (cost_is_of_leaks(profile->cost))
		write_findings(&page);
	else
		write_functions(&page);
	write_stacks(&page);
	return NULL;
}
