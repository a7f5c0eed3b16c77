/* Holds a process at its end until the recorder has copied its memory for a scan. */
#pragma once

/* It waits once in a process's life, and only if the recorder has asked for that. */
void last_scan_await(void);
