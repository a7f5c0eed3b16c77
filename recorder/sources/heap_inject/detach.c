/* Takes the patches and the agent's memory out of every process that has them. */
#include <errno.h>

#include "common/units.h"
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/messages.h"
#include "recorder/targets/ptrace/memory.h"

/* The waits between passes double from a millisecond, and come to a second in all. */
enum { MAX_PASSES = 11 };

struct error *operation_retire_agent(struct operation *operation)
{
	bool is_idle = operation_agent_is_idle(operation);
	TRY(operation_unpatch(operation, is_idle));
	return is_idle ? NULL : error_of_kind(EAGAIN, "a thread is still inside the agent");
}

struct patient {
	uint32_t pid;
	bool is_unpatched;
	uint64_t unlisted_calls;
};

typedef VECTOR(struct patient) patients;

/* *had_agent stays false for a process that there is nothing to do in. */
static struct error *restore_process(struct injector *injector, struct patient *patient,
				     bool *had_agent)
{
	uint32_t tid = procfs_running_thread(patient->pid);
	if (!tid || memory_is_borrowed(patient->pid))
		return NULL;
	int memory AUTO_CLOSE = memory_open(tid);
	if (memory < 0)
		return procfs_is_exiting(tid)
			       ? NULL
			       : error_from_errno(errno, "it can no longer be traced");
	struct operation operation CLEANUP(
		operation_deinit) = { &injector->tracer, patient->pid, .memory = memory,
				      .tried_filters = injector->tried_filters };
	error_destroy(inventory_find_agents(&operation.inventory, tid));
	operation_find_agent(&operation);
	if (!operation.registry.lobby)
		return NULL;
	TRY(operation_check_lease(&operation));
	*had_agent = true;
	uint64_t unlisted = 0;
	memory_read(memory, (uintptr_t)&operation.agent.layout.accounts->unlisted_calls, &unlisted,
		    sizeof(unlisted));
	patient->unlisted_calls = MAX(patient->unlisted_calls, unlisted);
	TRY(operation_begin(&operation));
	struct error *error = operation_retire_agent(&operation);
	patient->is_unpatched = !error || error_number(error) == EAGAIN;
	return error ?: operation_empty_agent(&operation);
}

static struct error *add_patient(patients *list, struct map *listed, uint32_t pid)
{
	if (map_find(listed, pid))
		return NULL;
	TRY(map_set(listed, pid, 0));
	return VECTOR_PUSH(list, (struct patient){ .pid = pid });
}

/* A child that was forked since the lease ended has the patches, and has told nobody. */
static struct error *add_children(const struct injector *injector, patients *list,
				  struct map *listed, uint32_t pid)
{
	tid_vector children CLEANUP(vector_deinit) = { 0 };
	TRY(list_children(pid, &children));
	VECTOR_FOR_EACH(child, &children) {
		if (!map_find(&injector->targets->left_out, *child) && *child != (uint32_t)getpid())
			TRY(add_patient(list, listed, *child));
	}
	return NULL;
}

/* Leaves in the list those that are worth another try. */
static struct error *make_pass(struct injector *injector, patients *list, struct map *listed,
			       bool is_last)
{
	size_t kept = 0;
	for (size_t index = 0; index < list->count; index++) {
		struct patient patient = list->items[index];
		bool had_agent = false;
		struct error *failure AUTO_ERROR = restore_process(injector, &patient, &had_agent);
		if (patient.unlisted_calls && !list->items[index].unlisted_calls)
			TRY(pipeline_warn(injector->targets->pipeline, SOURCE_HEAP, EVERY_PROCESS,
					  "%s calls of process %u are unseen: the agent had no "
					  "room for so many threads",
					  format_count(patient.unlisted_calls).text, patient.pid));
		if (had_agent)
			TRY(add_children(injector, list, listed, patient.pid));
		if (!failure || error_number(failure) == ESRCH || error_number(failure) == EBUSY ||
		    !procfs_running_thread(patient.pid))
			continue;
		if (error_number(failure) == EAGAIN && !is_last)
			list->items[kept++] = patient;
		else
			say("warning: process %u keeps %s until an attach can remove that: %s",
			    patient.pid,
			    patient.is_unpatched ? "the agent's memory" : "its dormant patches",
			    error_message(failure));
	}
	list->count = kept;
	return NULL;
}

struct error *injector_detach(struct injector *injector)
{
	injector_stop_following(injector, 0);
	patients list CLEANUP(vector_deinit) = { 0 };
	struct map listed CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(member, &injector->members) {
		if ((*member)->family && !(*member)->has_ended)
			TRY(add_patient(&list, &listed, (*member)->process->pid));
		member_join_family(*member, NULL);
	}
	for (int pass = 0; list.count; pass++) {
		usleep((MILLISECOND / MICROSECOND << pass) / 2);
		TRY(make_pass(injector, &list, &listed, pass == MAX_PASSES - 1));
	}
	return NULL;
}
