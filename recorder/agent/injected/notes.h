/* The agent's end of the lobby (injection/lobby.h). */
#pragma once

#include "recorder/agent/injected/host.h"

extern HIDDEN const struct courier lobby_courier;

/* Signs the note for the calling thread, and posts it. */
void notes_tell(struct note_text text);

/* The same, and it waits for the answer as patience.h says. Returns whether one came. */
bool notes_ask(struct note_text text);
