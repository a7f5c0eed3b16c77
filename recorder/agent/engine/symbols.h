/*
 * Looks symbols up in a loaded module. Unlike dlsym, this takes no lock, allocates nothing, leaves
 * dlerror alone, and does the same on every C library.
 */
#pragma once

#include <link.h>
#include <stdint.h>

/* AT_HWCAP, if the host sets it. On arm64, the resolver of an indirect function chooses by it. */
extern uint64_t hardware_capabilities;

/* The first entry of the module's dynamic section that has this tag, or NULL. */
const Elf64_Dyn *dynamic_entry(const struct link_map *map, int64_t tag);

/* The address in such an entry, or NULL if there is none. */
const void *dynamic_address(const struct link_map *map, int64_t tag);

/*
 * The definition in this module that a reference to that version of the name is bound to, or NULL.
 * Without a version, it is the default one, or else one that is kept only for glibc's old programs.
 */
void *symbol_find(const struct link_map *map, const char *name, const char *version);
