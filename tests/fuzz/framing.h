/*
 * Turns a fuzzer's bytes into a trace with right checksums, which it would never find by itself.
 *
 * The bytes are records: a kind, flags, a step of the sequence number (signed, beyond the usual 1),
 * a varint duration, a varint size, and a payload of that size. Kind 0 stands for no chunk: its
 * payload goes into the file as it is. With the flag of an outline, a varint size and the outline
 * follow the payload.
 */
#pragma once

#include "common/cursor.h"

/* Returns a descriptor from which the trace can be read. */
int frame_trace(struct cursor records);
