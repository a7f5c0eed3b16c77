/* What the user is told about a recording while it runs, and at its end. */
#pragma once

#include "recorder/session/session.h"

void print_warning(const char *text);
MUST_CHECK struct error *print_start(const struct session *session);
void print_progress(const struct session *session, uint64_t elapsed);
void print_summary(const struct session *session);
