/*
 * Lets a process be scanned before one of the usual signals ends it.
 *
 * While such a signal has its default action, a handler of the agent's stands in for that: it waits
 * for the scan, and sends the signal again. The program is still told of the default action.
 */
#pragma once

/* Does nothing unless the recorder scans. */
void last_signals_catch(void);

/* For a thread that exits: if such a signal has come first, that ends the process. */
void last_signals_give_way(void);

/* For a process that is about to forbid itself the calls which the handler makes. */
void last_signals_release(void);
