#include "analyzer/models/level.h"

#include <math.h>

#include "common/macros.h"

static double median(double first, double second, double third)
{
	return MAX(MIN(first, second), MIN(MAX(first, second), third));
}

static void count_falls(struct level *level, int start)
{
	const double *bytes = level->bytes.values;
	double high = 0;
	for (int part = start; part < level->bytes.length; part++) {
		high = MAX(high, bytes[part]);
		level->deepest_fall = MAX(level->deepest_fall, high - bytes[part]);
	}
	high = 0;
	for (int part = start; part < level->bytes.length && level->deepest_fall > 0; part++) {
		bool has_fallen = high - bytes[part] >= level->deepest_fall / 2;
		level->falls += has_fallen;
		high = has_fallen ? bytes[part] : MAX(high, bytes[part]);
	}
}

struct level level_from(const struct curve *bytes)
{
	int length = bytes->length;
	struct level level = { *bytes, .floor.length = length, .added.length = length };
	for (int part = 1; part < length - 1; part++)
		level.bytes.values[part] = median(bytes->values[part - 1], bytes->values[part],
						  bytes->values[part + 1]);
	double lowest = INFINITY;
	for (int part = length; part--;)
		level.floor.values[part] = lowest = MIN(lowest, level.bytes.values[part]);
	for (int part = 1; part < length; part++)
		level.added.values[part] = level.floor.values[part] - level.floor.values[part - 1];

	int warm_up = length * WARM_UP_PARTS / PARTS;
	level.rise = curve_sum(&level.added, warm_up, length);
	count_falls(&level, warm_up);
	return level;
}

static bool is_within(double value, double expected, double factor)
{
	return value <= expected * factor && value * factor >= expected;
}

double level_container_pace(const struct level *level)
{
	enum { STEPS = 3, SHORTEST_STEPS = PARTS / 6 };

	int parts[STEPS];
	int missing = STEPS;
	for (int part = level->added.length - 1; part > 0 && missing; part--) {
		if (level->added.values[part] > 0)
			parts[--missing] = part;
	}
	if (missing || level->deepest_fall > 0 || parts[2] - parts[0] < SHORTEST_STEPS)
		return 0;
	const double *sizes = level->floor.values;
	double earlier_gain = sizes[parts[1]] - sizes[parts[0]];
	double factor = (sizes[parts[2]] - sizes[parts[1]]) / earlier_gain;
	double pause = parts[2] - parts[1];
	int calm = level->added.length - 1 - parts[2];
	/* What a step adds lasts until the next, and a step's time is known only to a part. */
	double expected_pause = factor * (parts[1] - parts[0]);
	bool fits = factor >= 1.2 && factor <= 4.5 &&
		    is_within(sizes[parts[2]] / sizes[parts[1]], factor, 1.25) &&
		    is_within(pause + 2, expected_pause + 2, 1.6) &&
		    calm <= 1.25 * factor * pause + 1;
	return fits ? earlier_gain / pause : 0;
}

int level_reached_at(const struct level *level)
{
	int length = level->bytes.length;
	int last_parts = length / 4;
	double goal =
		level->deepest_fall > 0
			? 0.9 * curve_sum(&level->bytes, length - last_parts, length) / last_parts
			: 0.99 * level->bytes.values[length - 1];
	int part = 0;
	while (part < length - 1 && level->bytes.values[part] < goal)
		part++;
	return part;
}
