/* Tells a site that keeps growing from one that filled up and stayed. */
#pragma once

#include <stdint.h>

enum trend { TREND_UNKNOWN, TREND_STABLE, TREND_GROWING };

enum { HISTORY_LENGTH = 32 };

/* A site's live bytes at evenly spaced ticks. When it is full, every other point is dropped. */
struct history {
	float points[HISTORY_LENGTH];
	float last; /* at the end, which is less than a tick after the latest point */
};

struct history_clock {
	uint64_t period;
	uint64_t next_tick;
	uint32_t ticks; /* points in use */
};

void history_add(struct history *sum, const struct history *history);

/* Keeps every other point, for a period twice as long. */
void history_thin(struct history *history);

/* *rate is in bytes a second, and 0 unless the trend is growing. */
enum trend history_trend(const struct history *history, const struct history_clock *clock,
			 double *rate);

const char *trend_name(enum trend trend);
