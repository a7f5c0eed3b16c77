#include "analyzer/models/verdict.h"

#include "common/units.h"

#define LONGER "; record for longer"

static const struct reason_row {
	enum trend trend;
	const char *before;
	/* With this, a figure comes in between: a count of the noun, or else a duration. */
	const char *after;
	const char *noun;
	bool is_suspect;
} rows[REASON_COUNT] = {
	[REASON_TOO_SHORT] = { .trend = TREND_UNKNOWN, "too short for a trend" },
	[REASON_UNSEEN] = { .trend = TREND_UNKNOWN, "too much of the time went unseen" },
	[REASON_FEW_SAMPLES] = { .trend = TREND_UNKNOWN, "only ", LONGER " or with a smaller --sample",
				 "sample", true },
	[REASON_FEW_STEPS] = { .trend = TREND_UNKNOWN, "it rose in only ", LONGER, "step", true },
	[REASON_JUST_BEGUN] = { .trend = TREND_UNKNOWN, "it rose only in the last ", LONGER,
				.is_suspect = true },
	[REASON_JUST_STOPPED] = { .trend = TREND_UNKNOWN, "it rose until the last ", LONGER },
	[REASON_SLOWING] = { .trend = TREND_UNKNOWN, "it rises ever more slowly, like a cache" LONGER },
	[REASON_NOISY] = { .trend = TREND_UNKNOWN, "its rise is within its ups and downs" LONGER },
	[REASON_UNCLEAR_PAST] = { .trend = TREND_UNKNOWN, "it has blocks of all ages up to ",
				  ", which a longer trace may show freed", .is_suspect = true },
	[REASON_REPLACES] = { .trend = TREND_UNKNOWN,
			      "it replaces blocks from before the recording" LONGER },
	[REASON_RSS_FLAT] = { .trend = TREND_UNKNOWN,
			      "RSS rose far less, so it may replace earlier blocks" LONGER },
	[REASON_RSS_SHARED] = { .trend = TREND_UNKNOWN,
				"it or another that rose replaces earlier blocks; record without "
				"--sample",
				.is_suspect = true },
	[REASON_OUTWEIGHED] = { .trend = TREND_UNKNOWN,
				"it rose, but its finding as a whole does not grow" },

	[REASON_UNCHANGED] = { .trend = TREND_STABLE, "it did not rise in the last ", "" },
	[REASON_TURNS_OVER] = { .trend = TREND_STABLE, "it turns over, and did not rise in the last ", "" },
	[REASON_SHORT_LIVED] = { .trend = TREND_STABLE, "its blocks are soon freed" },

	[REASON_NONE_FREED] = { .trend = TREND_GROWING, "none was freed in ", "" },
	[REASON_OLD_STAY] = { .trend = TREND_GROWING, "some are freed, but hardly any that has lived for ",
			      "" },
	[REASON_LEVEL_RISES] = { .trend = TREND_GROWING, "more is allocated than is freed" },
	[REASON_FLOOR_RISES] = { .trend = TREND_GROWING, "the floor under its ups and downs keeps rising" },
	[REASON_CONTAINER] = { .trend = TREND_GROWING, "a block keeps being replaced by a larger one" },
	[REASON_FREED_AT_SHUTDOWN] = { .trend = TREND_GROWING, "it grew until the shutdown freed it" },
	[REASON_ALL_AGES] = { .trend = TREND_GROWING, "its blocks have piled up evenly for ", "" },
};

enum trend verdict_trend(const struct verdict *verdict)
{
	return rows[verdict->reason].trend;
}

bool verdict_is_suspect(const struct verdict *verdict)
{
	return rows[verdict->reason].is_suspect && verdict->rise > 0;
}

struct reason_text verdict_reason(const struct verdict *verdict)
{
	const struct reason_row *row = &rows[verdict->reason];
	struct unit_text figure = row->noun ? format_counted(verdict->figure, row->noun)
					    : format_duration(verdict->figure);
	struct reason_text result;
	snprintf(result.text, sizeof(result.text), "%s%s%s", row->before,
		 row->after ? figure.text : "", row->after ?: "");
	return result;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = {
		[TREND_UNKNOWN] = "unknown", [TREND_STABLE] = "stable", [TREND_GROWING] = "growing"
	};
	return names[trend];
}
