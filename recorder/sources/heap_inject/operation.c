#include "recorder/sources/heap_inject/operation.h"

#include <errno.h>
#include <signal.h>

#include "recorder/targets/ptrace/memory.h"

void operation_find_agent(struct operation *operation)
{
	VECTOR_FOR_EACH(base, &operation->inventory.agents) {
		struct agent_place agent = agent_place_at(*base);
		struct registry *registry = &operation->registry;
		if (memory_read(operation->memory, agent.registry, registry, sizeof(*registry)) &&
		    registry->build == agent_file_build()) {
			operation->agent = agent;
			return;
		}
	}
	operation->agent = (struct agent_place){ 0 };
	operation->registry = (struct registry){ 0 };
}

/* A lease is the id of the thread that holds it. */
struct error *operation_check_lease(const struct operation *operation)
{
	uint32_t lease;
	bool is_taken = operation->registry.lobby &&
			memory_read(operation->memory,
				    operation->registry.lobby + offsetof(struct lobby, lease),
				    &lease, sizeof(lease)) &&
			!(lease & FUTEX_OWNER_DIED) && tgkill(getpid(), (pid_t)lease, 0) != 0;
	return is_taken ? error_of_kind(EBUSY, "another recorder is attached to it") : NULL;
}

struct error *operation_begin(struct operation *operation)
{
	TRY(policy_read(&operation->policy, operation->pid, operation->tried_filters));
	operation->main_stack_top = procfs_stack_start(procfs_running_thread(operation->pid));
	TRY(freeze_init(&operation->freeze, operation->tracer, operation->pid, operation->held));
	if (memory_is_gone(operation->memory))
		return error_of_kind(ESRCH, "it has gone on to another program");
	/* Another recorder may have come while the process still ran. */
	operation_find_agent(operation);
	return operation_check_lease(operation);
}

/*
 * A recorder that was killed has left its stub behind, and a stopped thread may still be in that.
 * Such a place is used again only when there is no other, and no thread is there now.
 */
static uint64_t find_spare_code(const struct operation *operation, uint64_t start, size_t size)
{
	static const uint8_t unused[LARGEST_STUB];

	uint8_t code[SPARE_CODE_SIZE];
	if (!memory_read(operation->memory, start, code, sizeof(code)))
		return 0;
	for (size_t at = 0; at + size <= sizeof(code); at += size) {
		if (memcmp(code + at, unused, size) == 0)
			return start + at;
	}
	VECTOR_FOR_EACH(thread, &operation->freeze.threads) {
		if (registers_ip(&thread->registers) - start < sizeof(code))
			return 0;
	}
	return start;
}

static uint64_t place_stub(const void *context, uint64_t ip, size_t size)
{
	const struct operation *operation = context;
	uint64_t spare = (uintptr_t)operation->agent.layout.spare_code;
	if (spare && stub_reaches(spare, ip))
		return find_spare_code(operation, spare, size);
	for (size_t area = 0; area < MAX_PATCH_AREAS && operation->registry.areas[area].start;
	     area++) {
		spare = operation->registry.areas[area].start + PATCH_AREA_SIZE - SPARE_CODE_SIZE;
		if (stub_reaches(spare, ip))
			return find_spare_code(operation, spare, size);
	}
	return inventory_find_padding(&operation->inventory, operation->memory, ip, size);
}

struct error *operation_borrow(struct operation *operation)
{
	if (operation->borrowing.thread)
		return NULL;
	if (operation->borrowing.has_left_stop)
		return operation_explain(-ETIMEDOUT, "");
	struct frozen_thread *thread = borrowing_choose(&operation->freeze);
	TRY(policy_read_mode(&operation->policy, thread->tid));
	TRY(policy_check_filters(&operation->policy, thread->tid));
	return borrowing_init(&operation->borrowing, operation->tracer, thread, operation->memory,
			      place_stub, operation);
}

void operation_end(struct operation *operation)
{
	borrowing_end(&operation->borrowing);
	operation->borrowing = (struct borrowing){ 0 };
	freeze_deinit(&operation->freeze);
}

void operation_deinit(struct operation *operation)
{
	operation_end(operation);
	inventory_deinit(&operation->inventory);
}

struct error *operation_save_registry(const struct operation *operation)
{
	return memory_write(operation->memory, operation->agent.registry, &operation->registry,
			    sizeof(operation->registry))
		       ? NULL
		       : error_create("its memory cannot be written");
}

struct error *operation_explain(int64_t result, const char *what)
{
	if (result == -ESRCH)
		return error_of_kind(ESRCH, "it has ended");
	if (result == -ETIMEDOUT)
		return error_create("it makes no progress, as in a frozen cgroup");
	return error_create("it cannot %s (%s)", what, strerror((int)-result));
}
