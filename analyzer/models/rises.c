#include "analyzer/models/rises.h"

#include <math.h>

/* A pause this many times as long as any other is a new start. */
enum { OUTLYING_PAUSE = 5 };

double curve_sum(const struct curve *curve, int from, int to)
{
	double sum = 0;
	for (int part = from; part < to; part++)
		sum += curve->values[part];
	return sum;
}

struct pauses {
	int longest;
	int second;
	int shortest;
	int after_longest;
};

/* A pause counts from one rise to the next, so it is at least 1. */
static struct pauses measure_from(const struct curve *added, int start, struct rises *rises)
{
	struct pauses pauses = { .shortest = PARTS };
	*rises = (struct rises){ 0 };
	for (int part = start; part < added->length; part++) {
		if (added->values[part] <= 0)
			continue;
		int pause = part - rises->last;
		rises->last = part;
		if (!rises->count++) {
			rises->first = part;
			continue;
		}
		pauses.shortest = MIN(pauses.shortest, pause);
		pauses.second = MAX(pauses.second, MIN(pauses.longest, pause));
		pauses.after_longest = pause > pauses.longest ? part : pauses.after_longest;
		pauses.longest = MAX(pauses.longest, pause);
	}
	return pauses;
}

struct rises rises_find(const struct curve *added)
{
	struct rises rises;
	struct pauses pauses = measure_from(added, 1, &rises);
	if (pauses.second && pauses.longest > OUTLYING_PAUSE * pauses.second)
		pauses = measure_from(added, pauses.after_longest, &rises);
	rises.calm = added->length - 1 - rises.last;
	/* One step, or a burst that lies on two parts, may come again after as long. */
	int longest = rises.last - rises.first < 2 ? rises.last : pauses.longest;
	rises.goes_on = rises.count && rises.calm <= 2 * longest;
	rises.is_regular = rises.last - rises.first >= added->length / 2 &&
			   pauses.longest - pauses.shortest <= 2 && rises.calm <= pauses.longest;
	return rises;
}

/* A part that the bounds cut counts by its share. */
static double sum_between(const struct curve *curve, double from, double to)
{
	double sum = 0;
	for (int part = (int)from; part < to; part++)
		sum += curve->values[part] * (fmin(part + 1, to) - fmax(part, from));
	return sum;
}

bool rises_keep_pace(const struct curve *added, const struct rises *rises, double unit)
{
	/*
	 * A cache that fills at random keys slows down steadily. The less of the rise is looked at,
	 * the less that shows, and the more chance matters.
	 */
	static const struct {
		double warm_up;
		double least_ratio;
		double deviations;
	} tests[] = { { 0, 0.45, 0 }, { 0.25, 0.55, 0.5 }, { 0.5, 0.7, 1 } };

	double end = rises->last + 1;
	for (size_t index = 0; index < ARRAY_LENGTH(tests); index++) {
		double start = rises->first + tests[index].warm_up * (end - rises->first);
		double earlier = sum_between(added, start, (start + end) / 2);
		double later = sum_between(added, (start + end) / 2, end);
		if (later - tests[index].deviations * sqrt(later * unit) >=
			    tests[index].least_ratio * earlier &&
		    earlier > 0)
			return true;
	}
	return false;
}

/* It counts from one rise to another, since steps that are far apart would else add or lose one. */
double rises_pace(const struct curve *added, const struct rises *rises)
{
	int from = rises->first + (rises->last - rises->first) / 4;
	while (added->values[from] <= 0)
		from--;
	/* A life's last part may be cut short. */
	int to = rises->last - (rises->last == PARTS - 1 && added->values[rises->last - 1] > 0);
	return curve_sum(added, from + 1, to + 1) / MAX(to - from, 1);
}
