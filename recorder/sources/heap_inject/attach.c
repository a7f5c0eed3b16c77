/* Chooses for each process between the agent and uprobes, and keeps its patches up to date. */
#include <errno.h>

#include "common/hash.h"
#include "common/units.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/ptrace/memory.h"

enum { MAX_ATTEMPTS = 10 };

static uint64_t time_of_next_attempt(struct member *member)
{
	return clock_now() + (MILLISECOND << ++member->attempts);
}

static struct error *prepare(struct injector *injector, struct member *member,
			     struct operation *operation)
{
	uint32_t pid = member->process->pid;
	uint32_t tid = procfs_running_thread(pid);
	if (!tid)
		return error_of_kind(ESRCH, "it has ended");
	if (member->memory < 0 && (member->memory = memory_open(tid)) < 0)
		return errno == EMFILE
			       ? error_create("the recorder has run out of descriptors")
			       : error_of_kind(errno, "the system does not allow ptrace on it");
	operation->tracer = &injector->tracer;
	operation->pid = pid;
	operation->memory = member->memory;
	operation->tried_filters = injector->tried_filters;
	TRY(watcher_catch_up(injector->targets->watcher, clock_now()));
	if (member->has_ended || memory_is_gone(member->memory))
		return error_of_kind(ESRCH, "it has gone on to another program");
	injector->is_taking_inventory = true;
	struct error *error = inventory_take(&operation->inventory, &injector->targets->processes,
					     member->process, member->memory, &injector->plans);
	injector->is_taking_inventory = false;
	if (!error)
		operation_find_agent(operation);
	return error;
}

static struct error *warn_of_unmovable(struct injector *injector, const struct inventory *inventory)
{
	VECTOR_FOR_EACH(module, &inventory->modules) {
		if (module->plan->unmovable[0])
			TRY(receiver_warn_unseen_calls(&injector->receiver,
						       path_printf("the calls of %s in %s",
								   module->plan->unmovable,
								   module->binary->path)
							       .text,
						       obstacle_text(OBSTACLE_PATCH_UNMOVABLE)));
	}
	return NULL;
}

/* Without uprobes to turn to, the functions that can be patched are better than none. */
static struct error *check_modules(const struct inventory *inventory, bool *has_allocator)
{
	VECTOR_FOR_EACH(module, &inventory->modules) {
		*has_allocator |= module->plan->has_allocator;
		if (module->plan->unmovable[0] && may_use_uprobes())
			return error_create("the entry of %s in %s cannot be moved safely",
					    module->plan->unmovable, module->binary->path);
	}
	return NULL;
}

static struct orders make_orders(const struct injector *injector, const struct process *process)
{
	uint64_t inner_pid = process->pid;
	procfs_status_number(process->pid, "NSpid", &inner_pid);
	struct orders orders = { .settings = injector->receiver.settings,
				 .pid = inner_pid,
				 .has_foreign_pids = inner_pid != process->pid };
	const struct catalog *catalog = injector->targets->processes.catalog;
	snprintf(orders.program, sizeof(orders.program), "%s",
		 catalog_string(catalog, catalog_image(catalog, process->image)->executable));
	return orders;
}

static struct error *operate(struct operation *operation, struct family *family,
			     const struct orders *orders, bool opens)
{
	TRY(operation_begin(operation));
	const struct freeze *freeze = &operation->freeze;
	if (freeze->threads.count == 1 &&
	    !registers_thread_pointer(&freeze->threads.items->registers))
		return error_of_kind(EAGAIN, "it has no thread pointer");
	if (operation->agent.base)
		TRY(operation_retire_agent(operation));
	VECTOR_FOR_EACH(module, &operation->inventory.modules)
		TRY(operation_check_code(operation, module));
	struct error *error = operation_load(operation, family, orders);
	if (!error)
		STORE(family->lobby->is_open, opens);
	error = error ?: operation_patch(operation);
	if (error && operation->registry.lobby)
		error_destroy(operation_unpatch(operation, true)
				      ?: operation_empty_agent(operation));
	return error;
}

static struct error *try_agent(struct injector *injector, struct member *member, uint32_t held)
{
	uint32_t pid = member->process->pid;
	if (!held && memory_is_borrowed(pid))
		return error_of_kind(EAGAIN, "it shares its parent's memory");
	if (procfs_is_32_bit(pid))
		return error_of_kind(ELIBBAD, "it is a 32-bit program");
	struct operation operation CLEANUP(operation_deinit) = { .held = held };
	TRY(prepare(injector, member, &operation));
	TRY(operation_check_lease(&operation));
	bool has_allocator = false;
	TRY(check_modules(&operation.inventory, &has_allocator));
	if (!has_allocator && !held && member->attempts < MAX_ATTEMPTS / 2 &&
	    procfs_has_loader(pid))
		return error_of_kind(EAGAIN, "it has yet to load its C library");
	if (!has_allocator)
		return error_of_kind(ENOENT, CAUSE_WITHOUT_MALLOC);

	struct family *family AUTO(family_release) = NULL;
	TRY(VECTOR_RESERVE(&injector->families, injector->families.count + 1));
	TRY(family_create(pid, injector->receiver.settings.block_count, injector->doorbell,
			  &family));
	struct orders orders = make_orders(injector, member->process);
	struct error *error = operate(&operation, family, &orders, injector->is_open);
	VECTOR_FOR_EACH(thread, &operation.freeze.threads) {
		if (!error && !injector->is_open && registers_are_waiting(&thread->registers))
			error_destroy(VECTOR_PUSH(&injector->woken, thread->tid));
	}
	operation_end(&operation);
	TRY(error);
	member_join_family(member, family);
	injector->families.items[injector->families.count++] = TAKE(family);
	member->is_founder = injector->has_loaded_agent = true;
	member->inner_pid = orders.pid;
	/* A library may have come between the inventory and the stop. */
	member->refresh_due = held ? 0 : clock_now();
	return warn_of_unmovable(injector, &operation.inventory);
}

/* Reports say that an attached process's earlier blocks are unknown, so that time is no gap. */
static struct error *begin_seeing(struct injector *injector, struct member *member)
{
	if (member->process->is_newcomer)
		member->unseen_since = 0;
	return injector_close_gap(injector, member, clock_now());
}

static struct error *turn_to_uprobes(struct injector *injector, struct member *member,
				     const char *name, const char *cause)
{
	struct path_text what = path_printf("%s): %s", name, cause);
	struct map_entry *said;
	TRY(map_insert(&injector->said, hash_bytes(what.text, strlen(what.text)), &said));
	if (!said->value++)
		say("using uprobes for process %u (%s. They add microseconds to each call of the "
		    "allocator, with or without --sample",
		    member->process->pid, what.text);
	member_join_family(member, NULL);
	TRY(injector->fallback.take(injector->fallback.context, member->process));
	return begin_seeing(injector, member);
}

static struct error *turn_away(struct injector *injector, struct member *member,
			       const struct error *refusal)
{
	int number = error_number(refusal);
	const char *cause = error_message(refusal);
	char name[16];
	procfs_read_name(member->process->pid, name, sizeof(name));
	bool is_hopeless = number == EBUSY || number == ELIBBAD || number == ENOENT;
	if (!is_hopeless && may_use_uprobes())
		return turn_to_uprobes(injector, member, name, cause);

	member->lacks_malloc = number == ENOENT;
	const char *advice = number == EBUSY	 ? "end that recording first"
			     : number == ELIBBAD ? "Reel traces only 64-bit programs"
			     : number == ENOENT	 ? ADVICE_WITHOUT_MALLOC
				     ", and its children are found up to a second late"
			     : geteuid() == 0 ? "uprobes would take CAP_SYS_ADMIN and Linux 5.10"
					      : "as root, Reel would use uprobes";
	if (number == ENOENT)
		member->unseen_since = 0;
	else if (!injector->is_open && !injector->first_refusal)
		injector->first_refusal = error_create("cannot attach to process %u: %s; %s",
						       member->process->pid, cause, advice);
	if (!injector->is_open && number != ENOENT && injector->members.count == 1)
		return NULL;
	return receiver_warn_unseen_with(&injector->receiver, name, cause, advice);
}

/* A child that has inherited a working agent greets when it runs, or at its first allocation. */
static bool will_greet(const struct member *member)
{
	int memory AUTO_CLOSE = memory_open(member->process->pid);
	bool is_active = false;
	return memory_read(memory,
			   (uintptr_t)agent_place_at(member->family->agent).layout.is_active,
			   &is_active, sizeof(is_active)) &&
	       is_active;
}

struct error *injector_attach(struct injector *injector, struct member *member, uint32_t held)
{
	member->attach_due = 0;
	if (member->family && will_greet(member)) {
		member->attach_due = clock_now() + SECOND;
		return NULL;
	}
	if (procfs_is_kernel_thread(member->process->pid)) {
		member->unseen_since = 0;
		return NULL;
	}
	struct error *refusal AUTO_ERROR = try_agent(injector, member, held);
	if (held && refusal)
		member->unseen_since = clock_now();
	if (!refusal) {
		member->attempts = 0;
		return begin_seeing(injector, member);
	}
	if (error_number(refusal) == ENOMEM)
		return TAKE(refusal);
	/* The next change says what became of it. */
	if (member->has_ended || !procfs_running_thread(member->process->pid) ||
	    (member->memory >= 0 && memory_is_gone(member->memory)))
		return NULL;
	if ((error_number(refusal) == EAGAIN || error_number(refusal) == ESRCH) &&
	    member->attempts < MAX_ATTEMPTS) {
		member->attach_due = time_of_next_attempt(member);
		return NULL;
	}
	return turn_away(injector, member, refusal);
}

/* Leaves in the inventory only the modules that are to be patched. */
static void keep_unpatched(struct operation *operation, const struct member *member)
{
	struct inventory *inventory = &operation->inventory;
	size_t kept = 0;
	VECTOR_FOR_EACH(module, &inventory->modules) {
		if (operation_lacks_patches(operation, module) &&
		    !map_find(&member->unpatchable, module->binary->serial))
			inventory->modules.items[kept++] = *module;
	}
	inventory->modules.count = kept;
}

struct error *injector_refresh(struct injector *injector, struct member *member, bool is_waiting)
{
	uint64_t since = clock_now();
	member->refresh_due = 0;
	struct operation operation CLEANUP(operation_deinit) = { 0 };
	struct error *error AUTO_ERROR = prepare(injector, member, &operation);
	if (error || !member->family || operation.agent.base != member->family->agent)
		return NULL;
	error = inventory_publish(&operation.inventory, member->memory, &operation.agent.layout,
				  operation.registry.unwind_tables.start);
	TRY(warn_of_unmovable(injector, &operation.inventory));
	keep_unpatched(&operation, member);
	if (error || !operation.inventory.modules.count)
		return NULL;

	VECTOR_FOR_EACH(module, &operation.inventory.modules) {
		const struct region *region = address_space_find(&member->process->space,
								 module->code.start, clock_now());
		since = region ? MIN(since, region->from) : since;
	}
	error = operation_begin(&operation) ?: operation_patch(&operation);
	operation_end(&operation);
	if (!is_waiting || error)
		member->unseen_since = member->unseen_since ?: since;
	if (!error) {
		member->attempts = 0;
		return injector_close_gap(injector, member, clock_now());
	}
	if (error_number(error) == ESRCH)
		return NULL;
	if (error_number(error) == EAGAIN && member->attempts < MAX_ATTEMPTS) {
		member->refresh_due = time_of_next_attempt(member);
		return NULL;
	}
	member->unseen_since = 0;
	VECTOR_FOR_EACH(module, &operation.inventory.modules) {
		TRY(map_set(&member->unpatchable, module->binary->serial, 0));
		TRY(receiver_warn_unseen_calls(
			&injector->receiver,
			path_printf("the allocator's calls in %s", module->binary->path).text,
			error_message(error)));
	}
	return NULL;
}
