/*
 * Hides the calls that differ between libdwarf's dated versions (up to 2021) and its numbered ones
 * (from 0.1). Everything else that Reel uses is the same in both.
 *
 * libdwarf is given sections, not a file, so that it reads no more than it is shown.
 */
#pragma once

#include <dwarf.h>
#include <libdwarf.h>

#include "common/cursor.h"
#include "common/error.h"

struct named_section {
	const char *name;
	struct cursor contents;
};

enum { HANDLE_MAX_SECTIONS = 15 };

struct dwarf_handle;

/* The contents must outlive the handle. `split` says that they come from a .dwo or .dwp file. */
MUST_CHECK struct error *dwarf_handle_create(const struct named_section *sections, size_t count,
					     bool split, struct dwarf_handle **handle);
void dwarf_handle_destroy(struct dwarf_handle *handle);
Dwarf_Debug dwarf_handle_debug(const struct dwarf_handle *handle);

/*
 * Turns DW_DLV_ERROR into an error, and frees libdwarf's own. `failure` is a pointer so that the
 * call that sets it can be the argument before it.
 */
static inline struct error *dwarf_outcome(const struct dwarf_handle *handle, int status,
					  const Dwarf_Error *failure)
{
	if (status != DW_DLV_ERROR)
		return NULL;
	struct error *error = error_create("%.120s", dwarf_errmsg(*failure));
	dwarf_dealloc_error(dwarf_handle_debug(handle), *failure);
	return error;
}
