/* --watch: shows a command's report again and again, while the recording goes on. */
#pragma once

#include "analyzer/commands/command.h"

MUST_CHECK struct error *watch_run(const struct command *command, struct invocation *invocation);
