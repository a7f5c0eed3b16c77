/*
 * Scope-bound cleanup.
 *
 * A variable marked with one of these attributes is released on every way out of its scope. TAKE
 * hands it on to a new owner instead.
 */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For a struct with a deinit function: `struct buffer text CLEANUP(buffer_deinit) = { 0 };` */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* For a pointer with a destroy function: `struct job *job AUTO(job_destroy) = NULL;` */
#define AUTO(destroy) CLEANUP(destroy##_cleanup)
#define DEFINE_AUTO(type, destroy)                                                                 \
	static inline void destroy##_cleanup(__typeof__(type) **pointer)                           \
	{                                                                                          \
		if (*pointer)                                                                      \
			destroy(*pointer);                                                         \
	}

#define AUTO_FREE CLEANUP(free_cleanup)
#define AUTO_CLOSE CLEANUP(close_if_open)
#define AUTO_FCLOSE AUTO(fclose)

#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__auto_type taken_ = (pointer);                                                    \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

static inline int take_descriptor(int *descriptor)
{
	int taken = *descriptor;
	*descriptor = -1;
	return taken;
}

static inline void free_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

/* Closes the descriptor unless it is negative, and leaves the variable as it is. */
static inline void close_if_open(const int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
}

DEFINE_AUTO(FILE, fclose)
DEFINE_AUTO(DIR, closedir)
