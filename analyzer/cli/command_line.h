/* The command line of `reel`: picks the command, reads its options and runs it. */
#pragma once

/* Does all that `reel` does, and returns its exit status. */
int command_line_run(int count, char **arguments);
