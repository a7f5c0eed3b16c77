/* libdebuginfod would bring the host's glibc into a static program, which has another. */
#include "analyzer/symbols/locate/client_library.h"

#include <stddef.h>

const char client_library_advice[] =
	"a static reel asks no debuginfod server, and only reads the cache: fill that with "
	"'debuginfod-find debuginfo BUILD_ID'";

void *client_library_load(void)
{
	return NULL;
}
