#include "analyzer/symbols/locate/client_library.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#ifndef DEBUGINFOD_SONAME
#define DEBUGINFOD_SONAME "libdebuginfod.so.1"
#endif

const char client_library_advice[] = "DEBUGINFOD_URLS has no effect: install " DEBUGINFOD_SONAME;

void *client_library_load(void)
{
	return dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
}
