#include "analyzer/models/verdict.h"

#include "common/units.h"

#define LONGER "; record for longer"

/* Nearly every program has some odd blocks that come late. */
enum { LEAST_SUSPECT_RISE = 4096 };

#define UNKNOWN(text) .trend = TREND_UNKNOWN, .words = text
#define SUSPECT(text) UNKNOWN(text), .is_suspect = true
#define STABLE(text) .trend = TREND_STABLE, .words = text
#define GROWING(text) .trend = TREND_GROWING, .words = text

static const struct reason_row {
	const char *words; /* %s is the figure: a count of the noun, or else a duration */
	const char *noun;
	enum trend trend;
	bool is_suspect;
} rows[REASON_COUNT] = {
	[REASON_TOO_SHORT] = { UNKNOWN("too short for a trend") },
	[REASON_UNSEEN] = { UNKNOWN("too much of the time went unseen") },
	[REASON_FEW_SAMPLES] = { SUSPECT("only %s" LONGER " or with a smaller --sample"),
				 .noun = "sample" },
	[REASON_FEW_STEPS] = { SUSPECT("it rose in only %s" LONGER), .noun = "step" },
	[REASON_JUST_BEGUN] = { SUSPECT("it rose only in the last %s" LONGER) },
	[REASON_JUST_STOPPED] = { UNKNOWN("it rose until the last %s" LONGER) },
	[REASON_MOSTLY_IDLE] = { SUSPECT("it rose until the process went idle near %s; use --to if "
					 "that ended a load, or --from if a start-up") },
	[REASON_SLOWING] = { UNKNOWN("it rises ever more slowly, like a cache" LONGER) },
	[REASON_NOISY] = { UNKNOWN("its rise is within its ups and downs" LONGER) },
	[REASON_UNCLEAR_PAST] = { SUSPECT(
		"it has blocks of all ages up to %s, which a longer trace may show freed") },
	[REASON_REPLACES] = { UNKNOWN("it replaces blocks from before the recording" LONGER) },
	[REASON_RSS_FLAT] = { UNKNOWN(
		"RSS rose far less, so it may replace earlier blocks" LONGER) },
	[REASON_RSS_SHARED] = { SUSPECT(
		"it or another that rose replaces earlier blocks; record without --sample") },
	[REASON_OUTWEIGHED] = { UNKNOWN("it rose, but its finding as a whole does not grow") },
	[REASON_WARM_UP] = { UNKNOWN(
		"it grew only in recordings under %s, and levels off in longer ones") },
	[REASON_FEW_RECORDINGS] = { SUSPECT("it grew in only %s, and not clearly more than in the "
					    "others" LONGER),
				    .noun = "recording" },
	[REASON_SINGLE_STEPS] = { SUSPECT(
		"it rose on the whole, but hardly twice in one recording" LONGER) },

	[REASON_UNCHANGED] = { STABLE("it did not rise in the last %s") },
	[REASON_TURNS_OVER] = { STABLE("it turns over, and did not rise in the last %s") },
	[REASON_SHORT_LIVED] = { STABLE("its blocks are soon freed") },

	[REASON_NONE_FREED] = { GROWING("none was freed in %s") },
	[REASON_OLD_STAY] = { GROWING("some are freed young, but those that reach %s stay") },
	[REASON_LEVEL_RISES] = { GROWING("more is allocated than is freed") },
	[REASON_FLOOR_RISES] = { GROWING("the floor under its ups and downs keeps rising") },
	[REASON_CONTAINER] = { GROWING("a block keeps being replaced by a larger one") },
	[REASON_FREED_AT_SHUTDOWN] = { GROWING("it grew until the shutdown freed it") },
	[REASON_UNTIL_IDLE] = { GROWING("it grew until the process went idle, for the last %s") },
	[REASON_ALL_AGES] = { GROWING("its blocks have piled up evenly for %s") },
};

enum trend verdict_trend(const struct verdict *verdict)
{
	return rows[verdict->reason].trend;
}

bool verdict_is_suspect(const struct verdict *verdict)
{
	return rows[verdict->reason].is_suspect && verdict->rise >= LEAST_SUSPECT_RISE;
}

struct reason_text verdict_reason(const struct verdict *verdict)
{
	const struct reason_row *row = &rows[verdict->reason];
	struct unit_text figure = row->noun ? format_counted(verdict->figure, row->noun)
					    : format_duration(verdict->figure);
	struct reason_text result;
	snprintf(result.text, sizeof(result.text), row->words, figure.text);
	return result;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = {
		[TREND_UNKNOWN] = "unknown", [TREND_STABLE] = "stable", [TREND_GROWING] = "growing"
	};
	return names[trend];
}
