/* The user heap, seen by an agent that the recorder loads into each process. */
#include <errno.h>
#include <sys/eventfd.h>

#include "common/units.h"
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/clock.h"

/* Rings fill while processes are attached to, so a crowd of them is served in turns. */
#define LONGEST_TURN (20 * MILLISECOND)

static struct error *hear(struct receiver *receiver)
{
	struct injector *injector = (struct injector *)receiver;
	eventfd_read(injector->doorbell, &(eventfd_t){ 0 });
	tid_vector exited CLEANUP(vector_deinit) = { 0 };
	TRY(injector_find_exits(injector, &exited));
	TRY(injector_read_notes(injector));
	return injector_report_exits(injector, &exited);
}

static struct error *create(void *state, const struct source_context *context)
{
	struct injector *injector = state;
	struct targets *targets = injector->targets = context->targets;
	injector->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (injector->doorbell < 0)
		return error_from_errno(errno, "cannot create an eventfd");
	injector->highest_kept = (int)MIN(sysconf(_SC_OPEN_MAX) / 2, INT_MAX);
	injector->fallback = context->fallback;
	injector->is_feed = !targets->watcher;
	injector->tracer.command = &targets->launch.pid;
	/* Only a command is known to have the same filters as the recorder. */
	if (targets->config->kind == TARGET_COMMAND)
		injector->tried_filters = count_filters_that_allow_injection();
	TRY(receiver_init(&injector->receiver, context, "inject", hear));
	return poller_add(context->poller, injector->doorbell);
}

static void end_leases(struct injector *injector)
{
	VECTOR_FOR_EACH(family, &injector->families)
		family_end_lease(*family);
}

static void destroy(void *state)
{
	struct injector *injector = state;
	end_leases(injector);
	error_destroy(injector_detach(injector));
	tracer_deinit(&injector->tracer);
	VECTOR_FOR_EACH(member, &injector->members)
		member_destroy(*member);
	if (injector->receiver.pipeline)
		receiver_deinit(&injector->receiver);
	VECTOR_FOR_EACH(seat, &injector->seats)
		family_release(seat->family);
	VECTOR_FOR_EACH(family, &injector->families)
		family_release(*family);
	close_if_open(&injector->doorbell);
	error_destroy(injector->first_refusal);
	plans_deinit(&injector->plans);
	vector_deinit(&injector->members);
	vector_deinit(&injector->families);
	vector_deinit(&injector->seats);
	vector_deinit(&injector->follows);
	vector_deinit(&injector->woken);
	map_deinit(&injector->by_process);
	map_deinit(&injector->said);
}

/* Returns in *next_due when there is more to do, or UINT64_MAX. */
static struct error *serve_members(struct injector *injector, uint64_t *next_due)
{
	uint64_t deadline = clock_now() + LONGEST_TURN;
	*next_due = UINT64_MAX;
	for (size_t index = 0; index < injector->members.count; index++) {
		struct member *member = injector->members.items[index];
		uint64_t due = member->attach_due ?: member->refresh_due;
		if (!due || injector_is_following(injector, member->process->pid))
			continue;
		uint64_t now = clock_now();
		if (due <= now && now < deadline)
			TRY(member->attach_due ? injector_attach(injector, member, 0)
					       : injector_refresh(injector, member, false));
		member->memory = injector_keep_descriptor(injector, member->memory);
		due = member->attach_due ?: member->refresh_due;
		*next_due = MIN(*next_due, due ?: UINT64_MAX);
	}
	return NULL;
}

static bool any_awaits_agent(const struct injector *injector)
{
	VECTOR_FOR_EACH(member, &injector->members) {
		if ((*member)->attach_due && !(*member)->family)
			return true;
	}
	return false;
}

/* Nothing reads the rings yet, so the agents record only once all of them are in place. */
static struct error *attach_to_first_targets(struct injector *injector)
{
	enum { MAX_SEARCHES = 16 };

	int searches = 0;
	for (uint64_t next_due; any_awaits_agent(injector);) {
		TRY(serve_members(injector, &next_due));
		TRY(receiver_look(&injector->receiver, true));
		TRY(injector_update_follows(injector));
		if (any_awaits_agent(injector)) {
			tracer_wait(MIN(next_due, clock_now() + MILLISECOND));
		} else if (searches++ < MAX_SEARCHES) {
			/* A child that was forked before its parent's turn has told nobody. */
			injector->next_search = 0;
			TRY(injector_search(injector));
		}
	}
	bool has_uprobes = injector->said.count;
	if (injector->first_refusal && !injector->has_loaded_agent && !has_uprobes)
		return TAKE(injector->first_refusal);
	struct pipeline *pipeline = injector->targets->pipeline;
	return catalog_add_string(&pipeline->catalog,
				  has_uprobes && !injector->has_loaded_agent ? "uprobe" : "inject",
				  &pipeline->header.heap_method);
}

/* A deadlocked thread would otherwise seem to have run while its waits were recorded. */
static void let_woken_threads_settle(const struct injector *injector)
{
	uint64_t deadline = clock_now() + 200 * MILLISECOND;
	VECTOR_FOR_EACH(tid, &injector->woken) {
		while (clock_now() < deadline && procfs_is_runnable(*tid))
			usleep(200);
	}
}

static struct error *start(void *state)
{
	struct injector *injector = state;
	injector->searched_at = clock_now();
	if (injector->targets->config->kind != TARGET_COMMAND)
		TRY(attach_to_first_targets(injector));
	if (injector->targets->pipeline->header.sources & SOURCE_OFF_CPU)
		let_woken_threads_settle(injector);
	injector->is_open = true;
	VECTOR_FOR_EACH(family, &injector->families)
		STORE((*family)->lobby->is_open, true);
	return NULL;
}

static struct error *notice(void *state, const struct process_change *change)
{
	return injector_notice(state, change);
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct injector *injector = state;
	struct targets *targets = injector->targets;
	if (!targets->are_set_up)
		return NULL;
	if (targets->config->kind == TARGET_COMMAND && !injector->has_begun_command) {
		injector->has_begun_command = true;
		TRY(injector_follow_command(injector));
	}
	TRY(receiver_update(&injector->receiver, wishes));
	tracer_update(&injector->tracer);
	TRY(injector_update_follows(injector));
	TRY(injector_search(injector));
	uint64_t next_due;
	TRY(serve_members(injector, &next_due));
	/* The waits above may have taken the signal that was to wake the loop. */
	if (injector->follows.count || injector->tracer.stragglers.count)
		wishes->longest_sleep = MIN(wishes->longest_sleep, MILLISECOND);
	wishes->longest_sleep = MIN(wishes->longest_sleep, next_due - MIN(next_due, clock_now()));
	return NULL;
}

static struct error *read_cost(void *state, uint64_t target_time, struct source_cost *cost)
{
	/* `./dev bench estimate` shows how well these fit. */
	static const struct agent_prices prices = {
		.passed_call = 2, .event = 50, .sampled_event = 1200, .new_stack = 500
	};

	struct injector *injector = state;
	receiver_read_cost(&injector->receiver, &prices, target_time, cost);
	if (injector->following_time > cost->processor_time + cost->waiting_time) {
		cost->cause = "the target keeps starting programs";
		cost->count = injector->followed_execs;
		cost->counted = "execs";
		cost->advice = "each waits for the recorder, so record briefly with -d";
	}
	cost->waiting_time += injector->following_time;
	return NULL;
}

static struct error *release(void *state, uint64_t until)
{
	return receiver_release(&((struct injector *)state)->receiver, until);
}

static struct error *stop(void *state, uint64_t time)
{
	struct injector *injector = state;
	TRY(receiver_stop(&injector->receiver));
	end_leases(injector);
	VECTOR_FOR_EACH(member, &injector->members) {
		if ((*member)->family && (*member)->attach_due)
			continue;
		TRY(injector_close_gap(injector, *member, time));
	}
	return NULL;
}

static struct error *settle(void *state)
{
	return injector_detach(state);
}

static struct error *finish(void *state)
{
	struct injector *injector = state;
	TRY(receiver_sum_up_unseen(&injector->receiver));
	const struct launch *launch = &injector->targets->launch;
	if (injector->said.count || injector->receiver.allocations)
		return NULL;
	if (launch_ended_as_loader_does(launch))
		return receiver_warn_unstarted(&injector->receiver, launch->name);
	return injector->has_loaded_agent ? receiver_warn_if_silent(&injector->receiver) : NULL;
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	receiver_mark_rows(&((struct injector *)state)->receiver, marks);
}

const struct source_type injected_heap_source = {
	.state_size = sizeof(struct injector),
	.create = create,
	.destroy = destroy,
	.start = start,
	.notice = notice,
	.update = update,
	.cost = read_cost,
	.release = release,
	.mark_rows = mark_rows,
	.stop = stop,
	.settle = settle,
	.finish = finish,
};
