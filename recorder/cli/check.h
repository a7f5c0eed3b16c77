/* reel-record --check: what this machine allows, and what would enable the rest. */
#pragma once

/* Prints a line for each source. It loads programs, and attaches none beyond this process. */
void check_machine(void);
