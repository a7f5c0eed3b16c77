/*
 * One stop of one process, in which the agent is loaded, patches are made, or both are undone.
 *
 * Everything that takes time is done before the stop. The steps are ordered so that the process
 * runs on unharmed if the recorder dies after any of them.
 */
#pragma once

#include "recorder/sources/heap_inject/agent_file.h"
#include "recorder/sources/heap_inject/family.h"
#include "recorder/sources/heap_inject/modules.h"
#include "recorder/sources/heap_inject/policy.h"

struct operation {
	/* The caller sets these. */
	struct tracer *tracer;
	uint32_t pid;
	uint32_t held; /* as for freeze_init */
	int memory;
	uint32_t tried_filters;
	struct inventory inventory;

	struct agent_place agent; /* its base is 0 while the process has none */
	struct registry registry; /* a copy */
	struct policy policy;
	uint64_t main_stack_top;
	struct freeze freeze;
	struct borrowing borrowing;
};

/* In operation.c: */

/* Looks for an agent of this build, and reads its registry. */
void operation_find_agent(struct operation *operation);

/* Fails with EBUSY if another recorder is using the agent that was found. */
MUST_CHECK struct error *operation_check_lease(const struct operation *operation);

/* Stops the process. Errors are as those of freeze_init and operation_check_lease. */
MUST_CHECK struct error *operation_begin(struct operation *operation);

/* Makes `borrowing` ready for calls, if the thread's policy allows them. */
MUST_CHECK struct error *operation_borrow(struct operation *operation);

/* Lets the process go on. It may be called at any point, and again. */
void operation_end(struct operation *operation);
void operation_deinit(struct operation *operation);

MUST_CHECK struct error *operation_save_registry(const struct operation *operation);

/* For a system call that has failed in the target. */
MUST_CHECK struct error *operation_explain(int64_t result, const char *what);

/* In loading.c: */

/* Loads the agent or readies the one that is there, and gives it the family's lobby. */
MUST_CHECK struct error *operation_load(struct operation *operation, struct family *family,
					const struct orders *orders);

/* Whether no thread is using the agent's variables or mappings. */
bool operation_agent_is_idle(const struct operation *operation);

/* Unmaps what an idle agent has mapped, and zeroes its variables. */
MUST_CHECK struct error *operation_empty_agent(struct operation *operation);

/* In patches.c: */

/* Whether the module's entries have yet to be patched. It needs no stop. */
bool operation_lacks_patches(const struct operation *operation, const struct mapped_module *module);

/* Fails if something else has changed the code that the module's patches would replace. */
MUST_CHECK struct error *operation_check_code(const struct operation *operation,
					      const struct mapped_module *module);

/* Patches the modules of the inventory that lack patches. */
MUST_CHECK struct error *operation_patch(struct operation *operation);

/* Restores the code. The patches for unwinders must stay while a thread has frames in the agent. */
MUST_CHECK struct error *operation_unpatch(struct operation *operation, bool unwinders_too);
