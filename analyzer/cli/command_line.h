/* The command line of `reel`: picks the command, reads its options and runs it. */
#pragma once

#include "analyzer/commands/command.h"

/* Does all that `reel` does, and returns an enum exit_status. */
int command_line_run(int count, char **arguments);
