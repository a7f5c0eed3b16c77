/* Receives the BPF programs' records, from the ring buffer or from each CPU's perf buffer. */
#pragma once

#include "common/cursor.h"
#include "recorder/kernel/core.h"
#include "recorder/system/poller.h"

struct transport;

/* The record starts with a struct wire_header, and is aligned for it. */
typedef struct error *record_handler(void *context, const struct wire_header *record, size_t size);

MUST_CHECK struct error *transport_create(const struct core *core, struct poller *poller,
					  record_handler *handler, void *context,
					  struct transport **transport);
void transport_destroy(struct transport *transport);

/*
 * Hands over a bounded number of records. Where that leaves some unread, *read_up_to is lowered to
 * the stamp of the last one that was read.
 */
MUST_CHECK struct error *transport_drain(struct transport *transport, uint64_t *read_up_to);
