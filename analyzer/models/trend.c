#include "analyzer/models/trend.h"

#include "common/units.h"

/*
 * Of all pairs of points, the share that rise less the share that fall (Kendall's tau). One step
 * reaches 0.56 at most; noise gets this far less than once in a hundred times.
 */
#define GROWING_AGREEMENT 0.65

void history_add(struct history *sum, const struct history *history)
{
	for (int index = 0; index < HISTORY_LENGTH; index++)
		sum->points[index] += history->points[index];
	sum->last += history->last;
}

void history_thin(struct history *history)
{
	for (int index = 0; index < HISTORY_LENGTH; index++)
		history->points[index] =
			index < HISTORY_LENGTH / 2 ? history->points[2 * index + 1] : 0;
}

static int compare_slopes(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

enum trend history_trend(const struct history *history, const struct history_clock *clock,
			 double *rate)
{
	*rate = 0;
	if (clock->ticks < HISTORY_LENGTH / 2)
		return TREND_UNKNOWN;

	/* The first half is warm-up. What rose above the final level was freed, so was no leak. */
	double points[HISTORY_LENGTH];
	uint32_t count = 0;
	for (uint32_t tick = clock->ticks / 2 - 1; tick < clock->ticks; tick++)
		points[count++] = MIN(history->points[tick], history->last);

	double slopes[HISTORY_LENGTH * HISTORY_LENGTH / 2];
	int pairs = 0;
	int agreement = 0;
	for (uint32_t later = 1; later < count; later++) {
		for (uint32_t earlier = 0; earlier < later; earlier++) {
			slopes[pairs++] = (points[later] - points[earlier]) / (later - earlier);
			agreement += COMPARE(points[later], points[earlier]);
		}
	}
	if (agreement < GROWING_AGREEMENT * pairs)
		return history->points[clock->ticks * 3 / 4] > 0 ? TREND_STABLE : TREND_UNKNOWN;

	/* The median slope (Theil and Sen) is not thrown by a spike. */
	qsort(slopes, pairs, sizeof(*slopes), compare_slopes);
	*rate = slopes[pairs / 2] * SECOND / (double)clock->period;
	return TREND_GROWING;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = {
		[TREND_UNKNOWN] = "unknown", [TREND_STABLE] = "stable", [TREND_GROWING] = "growing"
	};
	return names[trend];
}
