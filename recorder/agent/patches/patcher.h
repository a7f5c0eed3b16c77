/*
 * Changes a module of this process. The caller has asked the policy, and knows that no thread can
 * be stopped in the instructions that a jump replaces.
 *
 * A patch is made in three steps: it is added to a new area, the area is sealed, and the patch is
 * applied. Whichever of these fails, the module still works.
 */
#pragma once

#include "recorder/agent/patches/module_file.h"
#include "recorder/agent/patches/relocator.h"
#include "recorder/agent/patches/thunk.h"
#include "recorder/agent/protocol.h"

struct loaded_module {
	struct module_file file;
	uint64_t bias;
	bool may_be_guarded; /* its loader enforces landing marks where a module asks for that */
};

struct patch {
	alignas(FUNCTION_ALIGNMENT) uint8_t stub[STUB_SIZE];
	struct moved_code moved;
	struct displaced displaced;
	struct site site;
};

/* Pages for the patches of one module. They are never writable and executable at once. */
struct patch_area {
	struct patch *patches;
	size_t count;
	size_t size;
};

/* Maps room for `capacity` patches, within a jump's reach of the module. */
enum obstacle patch_area_init(struct patch_area *area, const struct loaded_module *module,
			      size_t capacity);
enum obstacle patch_area_seal(const struct patch_area *area);
void patch_area_deinit(struct patch_area *area);

/* Adds a patch whose `original` is the function itself, for patch_redirect_symbol. */
struct patch *patch_area_add(struct patch_area *area, struct site site);

/* Moves the displaced instructions into the patch, for patch_apply. */
enum obstacle patch_take_entry(struct patch *patch, const struct loaded_module *module,
			       struct displaced displaced);

/* The patch for the function at that address in memory, or NULL. */
struct patch *patch_area_find(const struct patch_area *area, uintptr_t entry);

/* Whether a running thread meets either all of this jump or none of it, and is never inside it. */
bool patch_is_atomic(uintptr_t entry, struct displaced displaced);

enum obstacle patch_apply(const struct patch *patch, const struct loaded_module *module);

/* Makes the loader find the patch's stub under the dynamic symbol at that address of the module. */
enum obstacle patch_redirect_symbol(const struct patch *patch, const struct loaded_module *module,
				    uint64_t symbol);
