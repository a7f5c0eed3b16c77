/* Turns a result into an exit status, and says why on standard error. */
#pragma once

#include "analyzer/commands/command.h"
#include "analyzer/models/comparison.h"
#include "analyzer/views/text/leak_report.h"

/* profiles[BEFORE] is the baseline's, or NULL. */
enum exit_status gate_judge_leaks(const struct options *options, const struct leak_report *report,
				  struct profile *const profiles[SIDES]);

enum exit_status gate_judge_change(const struct options *options,
				   const struct comparison *comparison);
