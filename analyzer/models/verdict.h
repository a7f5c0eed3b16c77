/* Whether some sites' memory keeps growing, and why Reel says so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum trend { TREND_UNKNOWN, TREND_STABLE, TREND_GROWING };

/* Each has one trend. verdict.c has that, and the words. */
enum reason {
	REASON_TOO_SHORT,
	REASON_UNSEEN,
	REASON_FEW_SAMPLES,
	REASON_FEW_STEPS,
	REASON_JUST_BEGUN,
	REASON_JUST_STOPPED,
	REASON_MOSTLY_IDLE,
	REASON_SLOWING,
	REASON_NOISY,
	REASON_UNCLEAR_PAST,
	REASON_REPLACES,
	REASON_RSS_FLAT,
	REASON_RSS_SHARED,
	REASON_OUTWEIGHED,
	/* Only of merged recordings: */
	REASON_WARM_UP,
	REASON_FEW_RECORDINGS,
	REASON_SINGLE_STEPS,

	REASON_UNCHANGED,
	REASON_TURNS_OVER,
	REASON_SHORT_LIVED,

	REASON_NONE_FREED,
	REASON_OLD_STAY,
	REASON_LEVEL_RISES,
	REASON_FLOOR_RISES,
	REASON_CONTAINER,
	REASON_FREED_AT_SHUTDOWN,
	REASON_UNTIL_IDLE,
	REASON_ALL_AGES,
	REASON_COUNT,
};

/* A zeroed one is unknown. */
struct verdict {
	enum reason reason;
	bool is_in_old_memory; /* most of what it added took no new pages */
	uint64_t figure; /* the duration or count that its words have */
	uint64_t length; /* of the lives that were judged; 0 if it was overruled */
	double rate; /* bytes a second, if it is growing */
	double rise; /* of the live bytes since the warm-up */
	double strength; /* how many times the least evidence for growth there is */
	uint64_t freed_at_shutdown; /* bytes */
};

enum trend verdict_trend(const struct verdict *verdict);

static inline bool verdict_is_growing(const struct verdict *verdict)
{
	return verdict_trend(verdict) == TREND_GROWING;
}

/* Whether it is unknown, but has risen as a leak might. */
bool verdict_is_suspect(const struct verdict *verdict);

struct reason_text {
	char text[160];
};

/* A few words, which for an unknown trend also say what would settle it. */
struct reason_text verdict_reason(const struct verdict *verdict);

const char *trend_name(enum trend trend);
