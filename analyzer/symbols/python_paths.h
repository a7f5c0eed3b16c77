/* Tells by a file's path where it belongs in an installation of Python. */
#pragma once

#include <stddef.h>

/* The length of the path up to the end of the name of its installed package, or 0. */
size_t python_package_length(const char *path);

/* The path within the standard library, or NULL. */
const char *python_standard_part(const char *path);

/* The end of the path that says all of the above, and nothing of where Python is; or NULL. */
const char *python_installed_part(const char *path);

/* As much of a source file's path as tells it from namesakes: flask/app.py, shop/views.py. */
const char *python_short_path(const char *path);
