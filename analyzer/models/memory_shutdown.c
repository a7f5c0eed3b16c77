/*
 * What a program frees on its way out would pass for overhead in a reading taken just then. So a
 * process's figures are put aside when its live heap begins to fall, and they are restored if the
 * fall leads up to its exit.
 */
#include "analyzer/models/memory_process.h"

/* A heap that rises at so many looks after its fall is that of a program which works on. */
enum { RISES_OF_WORK = 3 };

static struct error *copy_shares(struct intern_table *copy, const struct intern_table *shares)
{
	shares_reset(copy);
	for (uint32_t id = 0; id < shares->count; id++)
		TRY(shares_add(copy, *(const struct stack_share *)intern_table_row(shares, id)));
	return NULL;
}

struct error *process_watch_fall(const struct memory_model *model, struct memory_process *process,
				 uint64_t time)
{
	const struct heap_owner *owner = process_heap(model, process);
	struct fall *fall = &process->fall;
	uint64_t before = fall->live;
	fall->live = owner ? owner->live_bytes : 0;
	if (!differs_noticeably(before, fall->live)) {
		fall->rises += fall->live > before;
		fall->goes_on &= time - fall->time <= LAST_MOMENTS && fall->rises < RISES_OF_WORK;
		return NULL;
	}
	bool went_on = fall->goes_on;
	fall->goes_on = fall->live < before && process->usage.is_divided;
	fall->time = time;
	fall->rises = 0;
	if (went_on || !fall->goes_on)
		return NULL;
	fall->usage = process->usage;
	fall->grounds = process->reading.grounds;
	TRY(copy_shares(&fall->mappings, &process->reading.mappings));
	return copy_shares(&fall->pins, &process->pins);
}

struct error *process_undo_shutdown(const struct memory_model *model,
				    struct memory_process *process, uint64_t time)
{
	const struct fall *fall = &process->fall;
	TRY(process_watch_fall(model, process, time));
	/* The end must not come before the start, which it would in a window that opens late. */
	if (!fall->goes_on || fall->usage.time < process->start.time)
		return NULL;
	process->usage = fall->usage;
	process->reading.grounds = fall->grounds;
	TRY(copy_shares(&process->reading.mappings, &fall->mappings));
	return copy_shares(&process->pins, &fall->pins);
}
