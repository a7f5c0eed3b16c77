/* reel-record's command line. */
#pragma once

#include "recorder/session/config.h"

struct options {
	enum { ACTION_RECORD, ACTION_CHECK, ACTION_HELP, ACTION_VERSION } action;
	struct record_config config; /* complete only for ACTION_RECORD */
};

MUST_CHECK struct error *options_parse(struct options *options, char *const *arguments);
void options_deinit(struct options *options);
void options_print_help(void);
