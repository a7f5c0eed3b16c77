/*
 * Takes from modules' files the unwind tables that only section headers lead to: .eh_frame without
 * .eh_frame_hdr, .debug_frame, and Go's. Callers of the first two functions take turns.
 */
#pragma once

#include "recorder/agent/engine/session.h"
#include "recorder/agent/hooks/patching.h"

void file_tables_add(const struct loaded_module *module, const struct link_map *map);
void file_tables_forget_unloaded(bool (*is_loaded)(const struct link_map *map));

/* NULL for most modules. It may be called in any thread and any signal handler. */
const struct unwind_tables *file_tables_find(const struct code_module *module);
