/*
 * Events as perf names them: cycles, L1-dcache-load-misses, page-faults, r1a8, an alias from sysfs
 * such as msr/tsc/ or tsc, and cpu/event=0x3c,umask=1/. Modifiers may follow: :u, :k, :p to :ppp.
 */
#pragma once

#include <linux/perf_event.h>

#include "common/error.h"

/*
 * Clears the attributes and sets those that the name decides. Whether this machine can count the
 * event shows only when it is opened. An unknown name is an error that offers a near one.
 */
MUST_CHECK struct error *event_name_parse(const char *name, struct perf_event_attr *attributes);

/* The same, with the PMUs described in this folder instead of the kernel's. */
MUST_CHECK struct error *event_name_parse_in(const char *pmu_folder, const char *name,
					     struct perf_event_attr *attributes);

/* The length of the first name in a list. A comma between a PMU's slashes does not end it. */
size_t event_name_length(const char *list);
