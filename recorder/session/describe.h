/* Fills in what a trace's header says about this machine and this run. */
#pragma once

#include "recorder/sources/recording.h"

MUST_CHECK struct error *describe_recording(struct recording *recording);

/* Makes this moment the trace's time 0. */
void start_clock(struct recording *recording);
