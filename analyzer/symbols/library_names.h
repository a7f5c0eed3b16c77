/* Tells by a function's name, file or module that it is not the program's own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All of these take demangled names. */

/* A function of C++'s or Rust's standard library, unless it is there to call the program's. */
bool is_standard_function(const char *name);
bool is_standard_file(const char *path);

/* The C and C++ runtimes, and the common allocators. */
bool is_runtime_module(const char *file_name);

/* The code that Reel itself runs in a target. It counts as a runtime. */
bool is_agent_module(const char *file_name);

/* A function of the C library that allocates for its caller, and never calls back. */
bool is_libc_entry(const char *name);

/* A function of the C library that calls the program's, such as qsort or a signal's return. */
bool is_libc_caller(const char *name);

/* A name such as zmalloc, ngx_palloc_large, g_malloc0 or Arena::allocate. */
bool is_wrapper_name(const char *name);

/* A name such as Session::Session, buffer_new or makeNode. */
bool is_constructor_name(const char *name);

/* A part of a name: `void a::b<c>::d(e) const` has the path `a::b<c>::d`. */
struct name_path {
	const char *start;
	size_t length;
};

struct name_path name_path_of(const char *name);
