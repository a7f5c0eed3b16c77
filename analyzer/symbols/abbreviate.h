/* Shortens function names that templates have made hundreds of characters long. */
#pragma once

struct short_name {
	char text[256];
};

/*
 * Returns a short name as it is, and a long one in `storage` with <...> for template arguments. If
 * it does not fit even then, it ends in three dots.
 */
const char *abbreviate(const char *name, struct short_name *storage);

/* The result is valid to the end of the enclosing block. */
#define ABBREVIATED(name) abbreviate(name, &(struct short_name){ "" })
