#include "analyzer/models/runtime_blocks.h"

#include "common/starts_with.h"

/* None of these calls back into the program, so whatever is allocated below them is their own. */
static const struct {
	const char *symbol;
	uint64_t most_blocks; /* more than this is the program's doing, such as unclosed files */
} runtime_functions[] = {
	{ "_IO_file_doallocate", 1 }, /* the buffers of stdin and stdout */
	{ "_IO_wfile_doallocate", 1 },
	{ "_dl_allocate_tls", 64 }, /* of running threads and cached stacks */
	{ "_GLOBAL__sub_I_eh_alloc.cc", 1 }, /* the reserve for exceptions */
	{ "setlocale", 64 },
	{ "bindtextdomain", 16 },
	{ "textdomain", 1 },
	{ "tzset", 16 },
	{ "__tzset", 16 },
	{ "__tz_convert", 16 },
	{ "localtime", 16 },
	{ "localtime_r", 16 },
	{ "__cxa_atexit", 64 },
	{ "__nss_database_get", 64 },
	{ "__nss_lookup_function", 64 },
	{ "__nss_passwd_lookup2", 64 },
	{ "__nss_group_lookup2", 64 },
	{ "getpwuid", 1 }, /* the entry that each of these returns */
	{ "getpwnam", 1 },
	{ "getgrgid", 1 },
	{ "getgrnam", 1 },
};

bool is_runtime_block(const struct symbols *symbols, uint32_t call, uint64_t blocks)
{
	const struct function *callee = NULL;
	CALL_FOR_EACH(node, symbols, call) {
		const struct function *function = call_function(symbols, node);
		const char *symbol = function->symbol;
		symbol += starts_with(symbol, "__GI_") ? strlen("__GI_") : 0;
		for (size_t index = 0; index < ARRAY_LENGTH(runtime_functions); index++) {
			if (blocks <= runtime_functions[index].most_blocks &&
			    strcmp(symbol, runtime_functions[index].symbol) == 0)
				return true;
		}
		/* A stripped libstdc++ has no name for the constructor that the loader runs. */
		if (callee && blocks == 1 && starts_with(callee->module_name, "libstdc++.") &&
		    starts_with(function->module_name, "ld-"))
			return true;
		callee = function;
	}
	return false;
}
