/*
 * Whether the agent may grow. All that it maps counts against the program's limits on address
 * space, data and locked memory, so it takes only a small share of what the program leaves free.
 *
 * What the agent cannot work without comes from room_take, and must be small. Whatever
 * only makes it faster comes from here, and its user must do without when there is no room.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recorder/agent/protocol.h"

/* The agent takes at most one part in so many of what the program leaves free under a limit. */
enum { ROOM_SHARE_OF_ADDRESS_SPACE = 16, ROOM_SHARE_OF_LOCKABLE = 4 };

/* Counts the bytes as the agent's, if there is room to spare. Asking again is cheap. */
bool room_claim(size_t size);

/* For bytes that were claimed, and then were not mapped or are unmapped. */
void room_release(size_t size);

/* Keeps a new mapping out of the program's locked memory, which MCL_FUTURE would put it in. */
void room_unlock(void *memory, size_t size);

/* Returns zeroed private pages if there is room to spare, or else NULL. */
void *room_map(size_t size);

/* Maps pages whatever the room, and leaves that much less for the rest. NULL if that fails. */
void *room_take(size_t size);

/* Reads the limits anew. Under a seccomp filter it cannot, and the last reading stands. */
void room_measure(void);

/* The limit that left the least room at the last reading. */
enum limit room_tightest_limit(void);
