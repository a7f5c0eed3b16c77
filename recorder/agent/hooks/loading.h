/* Has each module patched before its code runs: those of the program's start, and later ones. */
#pragma once

/* Call it when the session has started. Only the first call does anything. */
void loading_start(void);
