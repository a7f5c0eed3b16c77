/* Turns a process's smaps file into the records of one reading, as format/event.h describes it. */
#pragma once

#include "common/vector.h"
#include "format/event.h"

/* Beyond this, the regions with the least resident memory lose their addresses and are added up. */
enum { MOST_EXTENTS = 512 };

/* The events have neither a time nor a thread yet. */
typedef VECTOR(struct event) region_records;

/* Fills `records`, or leaves it empty if the file lists nothing or cannot be read to its end. */
MUST_CHECK struct error *smaps_parse(FILE *file, uint64_t running_threads, region_records *records);

/* The same for a running thread's process. It can take long, and may run on any thread. */
MUST_CHECK struct error *smaps_read(uint32_t tid, region_records *records);
