/* Real code for the tests. With LD_PRELOAD they take another allocator in the place of libc. */
#pragma once

#include <dlfcn.h>

#include "recorder/agent/patches/module_file.h"
#include "tests/unit/support/unit.h"

static inline const char *open_library_of_malloc(struct module_file *file)
{
	Dl_info library;
	ck_assert(dladdr(dlsym(RTLD_NEXT, "malloc"), &library));
	ck_assert(module_file_open(file, library.dli_fname));
	return library.dli_fname;
}
