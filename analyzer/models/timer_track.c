#include "analyzer/models/timer_track.h"

void timer_track_init(struct timer_track *track, const struct playback *playback)
{
	*track = (struct timer_track){ .known = playback->status->start_time ? 0 : UINT16_MAX };
}

bool timer_track_step(struct timer_track *track, const struct event *event, unsigned counter,
		      uint64_t *since, struct counter_reading *difference)
{
	if (!(event->counters.present >> counter & 1))
		return false;
	struct counter_reading reading = event->counters.readings[counter];
	bool usable = reading_difference(reading, track->latest[counter], difference) &&
		      track->known >> counter & 1;
	*since = track->times[counter];
	track->known |= 1U << counter;
	track->times[counter] = event->time;
	track->latest[counter] = reading;
	return usable;
}
