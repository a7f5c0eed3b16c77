/* Lists findings so that they fit a screen, and sums up the rest. */
#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/fleet_words.h"
#include "analyzer/views/text/leak_report.h"
#include "analyzer/views/text/scan_words.h"
#include "analyzer/views/text/stack_output.h"

enum { FINDINGS_SHOWN = 6, WIDEST_COLUMN = 56, WIDEST_LINE = 93, INDENT = 5 };

static bool is_stable(const struct finding *finding)
{
	return verdict_trend(&finding->verdict) == TREND_STABLE;
}

/* Its blocks were all held at the last scan, and nothing suggests that it grows. */
static bool is_harmless(const struct finding *finding)
{
	return finding_is_held(finding) && !finding_is_growing(finding) &&
	       !verdict_is_suspect(&finding->verdict);
}

/* Most of it went with the processes that held it. */
static bool has_departed(const struct finding *finding)
{
	return is_harmless(finding) && finding->classes.departed > finding->bytes / 2;
}

/*
 * Beside real growth or a loss, what is stable or held gets one sentence. A program that frees all
 * at its end has growth of that kind in many places, which must leave room for what it never freed.
 */
static struct error *choose_rows(const struct leak_report *report, id_list *rows)
{
	const finding_list *findings = &report->profile->findings;
	size_t never_freed = 0;
	bool has_growth = false;
	VECTOR_FOR_EACH(finding, findings) {
		never_freed += !finding->verdict.freed_at_shutdown;
		has_growth |= finding_is_growing(finding) && !finding->verdict.freed_at_shutdown;
	}
	size_t room_for_shutdown = FINDINGS_SHOWN - MIN(never_freed, FINDINGS_SHOWN / 2);
	size_t limit = leak_report_rows(report, findings->count, FINDINGS_SHOWN);
	for (uint32_t index = 0; index < findings->count && rows->count < limit; index++) {
		const struct finding *finding = &findings->items[index];
		bool is_of_shutdown = finding->verdict.freed_at_shutdown;
		bool is_summed_up =
			has_departed(finding) ||
			(has_growth && is_stable(finding) && finding->is_running &&
			 !classes_have_loss(&finding->classes)) ||
			((has_growth || report->profile->lost.blocks) && is_harmless(finding));
		if (!report->top && (is_of_shutdown ? !room_for_shutdown : is_summed_up))
			continue;
		room_for_shutdown -= is_of_shutdown && room_for_shutdown;
		TRY(VECTOR_PUSH(rows, index));
	}
	return NULL;
}

struct columns {
	size_t frame;
	size_t state;
};

static size_t width_of(const struct frame_words *words)
{
	return text_width(words->name.text) +
	       (words->place.text[0] ? 2 + text_width(words->place.text) : 0);
}

/* It leaves the text empty, for the next line. */
static struct error *write_line(struct buffer *text, FILE *file)
{
	TRY(buffer_check(text));
	if (text->size)
		text_line(file, "%*s%s", INDENT, "", (const char *)text->bytes);
	text->size = 0;
	return NULL;
}

static struct error *write_spread(const struct profile *profile, const struct finding *finding,
				  FILE *file)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(standout, &finding_spread(profile, finding)->standouts) {
		standout_put(profile->shares.fleet, finding, standout, &text);
		TRY(write_line(&text, file));
	}
	finding_put_hosts(profile, finding, &text);
	return write_line(&text, file);
}

static struct error *write_finding(const struct leak_report *report, uint32_t index, size_t number,
				   struct columns columns)
{
	const struct profile *profile = report->profile;
	const struct finding *finding = &profile->findings.items[index];
	const struct output *output = report->output;
	FILE *file = output->file;
	struct frame_words words = frame_words_of(profile->symbols, finding->call);
	fprintf(file, "%zu. ", number);
	output_print(output, STYLE_BOLD, "%s", words.name.text);
	if (words.place.text[0])
		text_print(file, "  %s", words.place.text);
	fprintf(file, "%*s   ", (int)(columns.frame - MIN(columns.frame, width_of(&words))), "");
	output_print(output, finding_is_alarming(finding) ? STYLE_RED : STYLE_PLAIN, "%-*s",
		     (int)columns.state, finding_state(finding).text);

	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	finding_put_size(profile, finding, &text);
	if (report->baseline)
		buffer_printf(&text, finding_is_in_baseline(report->baseline, profile, finding)
					     ? ", in the baseline"
					     : ", new");
	TRY(buffer_check(&text));
	text_print(file, "   %s", text.size ? (const char *)text.bytes : "");
	if (finding->uncertain) {
		fputs(", ", file);
		output_print(output, STYLE_YELLOW, "uncertain");
	}
	putc('\n', file);

	text.size = 0;
	finding_put_scan(profile, finding, &text);
	if (finding->verdict.reason != REASON_TOO_SHORT) {
		struct reason_text reason = verdict_reason(&finding->verdict);
		bool shares_line = text.size && strlen(reason.text) + text.size <= WIDEST_LINE;
		text_line(file, "%*s%s%s%s", INDENT, "", reason.text, shares_line ? "; " : "",
			  shares_line ? (const char *)text.bytes : "");
		text.size = shares_line ? 0 : text.size;
	}
	TRY(write_line(&text, file));
	finding_put_parts(profile, finding, &text);
	TRY(write_line(&text, file));
	if (profile_is_merged(profile))
		TRY(write_spread(profile, finding, file));
	if (report->shows_stacks)
		stack_write_text(output, profile->symbols, finding->whole_call, INDENT);
	else
		finding_put_callers(profile, finding, &text);
	return write_line(&text, file);
}

struct rest {
	uint64_t count;
	uint64_t bytes;
	const struct finding *largest;
	uint64_t largest_bytes;
};

static void put_largest(const struct profile *profile, const struct rest *rest, const char *state,
			struct buffer *text)
{
	if (!rest->count)
		return;
	const char *share = rest->count == 1			    ? "in"
			    : 2 * rest->largest_bytes > rest->bytes ? "most of it in"
								    : "the largest part in";
	buffer_printf(text, "%s more %s, %s ", format_size(rest->bytes).text, state, share);
	frame_put(profile->symbols, rest->largest->call, text);
	buffer_printf(text, ". ");
}

static void put_rest(const struct profile *profile, const id_list *rows, struct buffer *text)
{
	enum { REST_LOST = TREND_GROWING + 1, REST_HELD, REST_COUNT };

	struct rest rests[REST_COUNT] = { 0 };
	for (size_t index = 0, row = 0; index < profile->findings.count; index++) {
		const struct finding *finding = &profile->findings.items[index];
		if (row < rows->count && rows->items[row] == index) {
			row++;
			continue;
		}
		struct rest *rest = &rests[verdict_trend(&finding->verdict)];
		if (classes_have_loss(&finding->classes) && !finding_is_growing(finding))
			rest = &rests[REST_LOST];
		else if (is_harmless(finding))
			rest = &rests[REST_HELD];
		uint64_t bytes =
			(has_departed(finding) ? classes_held(&finding->classes) : finding->bytes) -
			finding->classes.departed;
		if (!bytes && has_departed(finding))
			continue;
		rest->count++;
		rest->bytes += bytes;
		if (!rest->largest || bytes > rest->largest_bytes) {
			rest->largest = finding;
			rest->largest_bytes = bytes;
		}
	}
	if (rests[TREND_GROWING].count)
		buffer_printf(text, "There is growth in %s too. ",
			      format_counted(rests[TREND_GROWING].count, "other place").text);
	if (rests[REST_LOST].count)
		buffer_printf(text, "Blocks are lost in %s too. ",
			      format_counted(rests[REST_LOST].count, "other place").text);
	put_largest(profile, &rests[REST_HELD], "is held", text);
	put_largest(profile, &rests[TREND_STABLE], "is stable", text);
	put_largest(profile, &rests[TREND_UNKNOWN], "has no known trend", text);
}

struct error *leak_report_write_findings(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	FILE *file = report->output->file;
	id_list rows CLEANUP(vector_deinit) = { 0 };
	TRY(choose_rows(report, &rows));
	struct columns columns = { 0 };
	VECTOR_FOR_EACH(index, &rows) {
		const struct finding *finding = &profile->findings.items[*index];
		struct frame_words words = frame_words_of(profile->symbols, finding->call);
		columns.frame = MAX(columns.frame,
				    width_of(&words) <= WIDEST_COLUMN ? width_of(&words) : 0);
		columns.state = MAX(columns.state, text_width(finding_state(finding).text));
	}
	for (size_t row = 0; row < rows.count; row++) {
		fputs(!row || report->shows_stacks ? "\n" : "", file);
		TRY(write_finding(report, rows.items[row], row + 1, columns));
	}

	TRY(leak_report_write_unrecorded(report));

	struct buffer rest CLEANUP(buffer_deinit) = { 0 };
	put_rest(profile, &rows, &rest);
	TRY(buffer_check(&rest));
	if (rest.size || report->memory_sentence || leak_report_advice(report))
		putc('\n', file);
	if (rest.size)
		text_line(file, "%s--top %zu lists all.", (const char *)rest.bytes,
			  profile->findings.count);
	return NULL;
}
