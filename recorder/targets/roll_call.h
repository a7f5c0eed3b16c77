/* Lists processes in a message, briefly. */
#pragma once

#include "recorder/system/procfs.h"

enum roll_call_style {
	BY_TITLE,
	/* For text that goes into a trace, where redaction could not find a title. */
	BY_KERNEL_NAME,
};

/*
 * Sorts the pids, and gives a text for the caller to free, such as
 * "7 (nginx: master process), 8, 9, 10 and 61 more (nginx: worker process)".
 */
MUST_CHECK struct error *roll_call(tid_vector *pids, enum roll_call_style style, char **text);
