/* The names by which users know kinds of event, spaces and sources. Each list ends with NULL. */
#pragma once

#include "format/event.h"

/* Kinds that share a name are listed once, as the first of them. */
const struct event_kind_row *listed_kind(unsigned index);
const char *listed_kind_name(unsigned index);

/* The kinds that go by a name. */
kind_set kinds_named(const char *name);

const char *space_name(unsigned space);

/* By the number of the source's bit. */
extern const char *const source_names[];

static inline const char *event_name(const struct event *event)
{
	return event_kinds[event->kind].name;
}

/* It is empty if the call is unknown. */
const char *heap_call_name(enum heap_call call);

const char *wait_state_name(enum wait_state state);
