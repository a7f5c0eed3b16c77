#include "analyzer/views/text/finding_words.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/playback/image_names.h"
#include "analyzer/symbols/library_names.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/scan_words.h"
#include "common/starts_with.h"

#define ANONYMOUS "(anonymous namespace)::"

enum { LONGEST_NAME_WITH_PARAMETERS = 36, CALLERS_WIDTH = 90 };

static const char *state_word(const struct finding *finding)
{
	const struct verdict *verdict = &finding->verdict;
	if (finding_is_lost(finding))
		return "lost";
	if (classes_have_loss(&finding->classes) && !finding_is_growing(finding))
		return "partly lost";
	if (verdict_trend(verdict) == TREND_UNKNOWN && finding_is_held(finding))
		return "held";
	if (verdict->reason != REASON_TOO_SHORT)
		return trend_name(verdict_trend(verdict));
	return finding->is_running ? "still live" : "never freed";
}

struct unit_text finding_state(const struct finding *finding)
{
	const struct verdict *verdict = &finding->verdict;
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%s%s%.40s", state_word(finding),
		 finding_is_growing(finding) ? " " : "",
		 finding_is_growing(finding) ? format_rate(verdict->rate).text : "");
	return result;
}

void finding_put_size(const struct profile *profile, const struct finding *finding,
		      struct buffer *text)
{
	uint64_t freed = finding->verdict.freed_at_shutdown;
	if (freed)
		buffer_printf(text, "%s at the shutdown%s",
			      format_size(freed + finding->bytes).text,
			      finding->blocks ? ", then " : "");
	if (finding->blocks) {
		buffer_printf(text, "%s", format_size(finding->bytes).text);
		if (finding->variance > 0)
			buffer_printf(text, " (+/- %s)",
				      format_size(profile_margin(profile, finding->variance,
								 finding->blocks))
					      .text);
		buffer_printf(text, " in %s",
			      format_counted(finding->blocks, spaces[profile->space].noun).text);
	}
	if (finding->label)
		buffer_printf(text, " of %s", symbols_string(profile->symbols, finding->label));
	if (finding->stack_count > 1)
		buffer_printf(text, ", %s", format_counted(finding->stack_count, "stack").text);
	if (finding->pids.count > 1)
		buffer_printf(text, ", %s processes", format_count(finding->pids.count).text);
	else if (finding->image && !playback_sole_image(profile->playback))
		buffer_printf(text, ", pid %" PRIu32 " %s", finding->pids.items[0],
			      image_short_name(profile->playback->catalog, finding->image));
}

struct frame_words frame_words_of(const struct symbols *symbols, uint32_t call)
{
	struct frame_words words = { .name = { EMPTY_STACK_NAME } };
	if (call <= CALL_CUT)
		return words;
	const struct place *place = symbols_place(symbols, symbols_call(symbols, call)->place);
	const struct function *function = symbols_function(symbols, place->function);
	struct short_name *where =
		call_is_bare(symbols, symbols_call(symbols, call)) ? &words.name : &words.place;
	if (place->line)
		snprintf(where->text, sizeof(where->text), "%.200s:%" PRIu32,
			 place_file_name(symbols, place), place->line);
	else
		snprintf(where->text, sizeof(where->text), "%.200s+0x%" PRIx64,
			 function->module_name, place->address);
	if (where == &words.name)
		return words;

	struct short_name storage;
	const char *name = abbreviate(function->name, &storage);
	struct name_path path = name_path_of(name);
	if (strlen(name) <= LONGEST_NAME_WITH_PARAMETERS || path.start[path.length] != '(' ||
	    strstr(path.start + path.length, ")::"))
		path = (struct name_path){ name, strlen(name) };
	size_t skipped = starts_with(path.start, ANONYMOUS) ? strlen(ANONYMOUS) : 0;
	path = (struct name_path){ path.start + skipped, path.length - skipped };
	snprintf(words.name.text, sizeof(words.name.text), "%.*s", (int)path.length, path.start);
	return words;
}

void frame_put(const struct symbols *symbols, uint32_t call, struct buffer *text)
{
	struct frame_words words = frame_words_of(symbols, call);
	buffer_printf(text, "%s", words.name.text);
	if (words.place.text[0])
		buffer_printf(text, " (%s)", words.place.text);
}

void finding_put_callers(const struct profile *profile, const struct finding *finding,
			 struct buffer *text)
{
	size_t start = text->size;
	if (finding->relay) {
		struct frame_words words = frame_words_of(profile->symbols, finding->relay);
		buffer_printf(text, "through %s (%s)%s", words.name.text, words.place.text,
			      finding->caller_count ? ", " : "");
	}
	uint32_t shown = 0;
	for (; shown < MIN(finding->caller_count, CALLERS_KEPT); shown++) {
		struct frame_words words =
			frame_words_of(profile->symbols, finding->callers[shown]);
		if (shown &&
		    text->size - start + strlen(words.name.text) + strlen(words.place.text) >
			    CALLERS_WIDTH)
			break;
		buffer_printf(text, shown ? ", " : "from ");
		frame_put(profile->symbols, finding->callers[shown], text);
	}
	if (shown < finding->caller_count)
		buffer_printf(text, " and %s more",
			      format_count(finding->caller_count - shown).text);
}

struct error *findings_headline(const struct profile *profile, struct buffer *text)
{
	uint64_t growing = 0;
	uint64_t suspects = 0;
	bool is_running = false;
	bool outlasts_shutdown = false;
	bool is_judged = false;
	VECTOR_FOR_EACH(finding, &profile->findings) {
		growing += finding_is_growing(finding);
		suspects += verdict_is_suspect(&finding->verdict);
		is_running |= finding_is_growing(finding) && finding->is_running;
		outlasts_shutdown |=
			finding_is_growing(finding) && !finding->verdict.freed_at_shutdown;
		is_judged |= verdict_trend(&finding->verdict) == TREND_STABLE;
	}
	/* A scan that found no block either says no more than the silence of the events does. */
	bool has_scan =
		profile_has_scan(profile) && (!profile->saw_nothing || profile->scans.found_blocks);
	/* A job that has ended with all of its memory held has no leak to lead with. */
	bool leads_with_scan = has_scan && !is_running && !profile->lost.blocks;
	if (growing && leads_with_scan)
		profile_put_loss(profile, true, text);
	if (growing) {
		buffer_printf(
			text, "%s %s by %s%s, in %s%s", leads_with_scan ? ", but memory" : "Memory",
			is_running ? "grows" : "grew", profile->estimated ? "about " : "",
			format_rate(profile->growth).text, format_counted(growing, "place").text,
			outlasts_shutdown ? "" : ", until the shutdown freed it");
		if (has_scan && !leads_with_scan) {
			buffer_printf(text, "; ");
			profile_put_loss(profile, false, text);
		}
		return buffer_check(text);
	}
	if (has_scan)
		profile_put_scan_headline(profile, text);
	else
		TRY(profile_headline(profile, text));
	if (suspects)
		buffer_printf(text, ", and %s may be growing",
			      format_counted(suspects, "place").text);
	else if (is_judged && !findings_are_too_short(profile) && !profile->lost.blocks)
		buffer_printf(text, ", and no growth was found");
	return buffer_check(text);
}
