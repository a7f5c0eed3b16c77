/* What the BPF programs and the recorder exchange about Python. */
#pragma once

#include "bpf/wire.h"
#include "common/python/frames.h"

/* The value of the map of processes that run Python, whose key is the pid. */
struct wire_python {
	__u64 runtime; /* the address of _PyRuntime */
	struct python_layout layout;
};

/* A record of this kind, from any source, comes before the first stack that has its word. */
enum { PYTHON_PLACE_RECORD = 0xff };

struct python_place_record {
	struct wire_header header;
	struct python_place place;
};
