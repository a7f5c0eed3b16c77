/* How the heap's uprobes are used. Without one of these, they go into every process. */
#pragma once

#include <stdbool.h>

struct uprobe_heap_config {
	bool is_fallback; /* only for the processes that have `is_on_uprobes` */
};
