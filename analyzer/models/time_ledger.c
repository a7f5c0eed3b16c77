#include "analyzer/models/time_ledger.h"

static struct error *add_cell(struct intern_table *cells, struct time_cell added)
{
	uint32_t id;
	TRY(intern_table_add(cells, &(struct time_cell){ added.row, .slot = added.slot }, &id));
	struct time_cell *cell = intern_table_row(cells, id);
	cell->weight += added.weight;
	cell->samples += added.samples;
	return NULL;
}

struct error *time_ledger_coarsen(struct time_ledger *ledger, struct grid grid)
{
	uint64_t factor = grid.step / ledger->grid.step;
	if (factor == 1)
		return NULL;
	struct intern_table finer CLEANUP(intern_table_deinit) = ledger->cells;
	INTERN_TABLE_INIT(&ledger->cells, struct time_cell, weight);
	ledger->grid = grid;
	for (uint32_t id = 0; id < finer.count; id++) {
		struct time_cell cell = *(struct time_cell *)intern_table_row(&finer, id);
		cell.slot = slot_merged(cell.slot, factor);
		TRY(add_cell(&ledger->cells, cell));
	}
	return NULL;
}

/* As in a window, an exact wait is shared out, and a sample counts in full where it ends. */
static struct error *add_wait(struct time_ledger *ledger, uint32_t row, const struct event *event)
{
	const struct grid *grid = &ledger->grid;
	uint64_t end = wait_end(event);
	if (event->wait.weight)
		return add_cell(&ledger->cells, (struct time_cell){ row, grid_slot(grid, end),
								    .weight = event->wait.weight });
	for (uint64_t time = MAX(event->wait.from, grid->start); time < end;) {
		uint64_t part = MIN(grid->step - (time - grid->start) % grid->step, end - time);
		uint32_t slot = 2 * ((time - grid->start) / grid->step) + 2;
		TRY(add_cell(&ledger->cells, (struct time_cell){ row, slot, .weight = part }));
		time += part;
	}
	return NULL;
}

static struct error *add_event(struct time_ledger *ledger, const struct event *event)
{
	bool is_wait = event->kind == EVENT_WAIT;
	uint64_t end = is_wait ? wait_end(event) : event->time;
	TRY(time_ledger_coarsen(ledger, grid_reaching(ledger->grid, end)));
	uint32_t row;
	TRY(intern_table_add(&ledger->rows,
			     &(struct time_row){ event->thread, event->stack, activity_of(event) },
			     &row));
	return is_wait ? add_wait(ledger, row, event)
		       : add_cell(&ledger->cells,
				  (struct time_cell){ row, grid_slot(&ledger->grid, end),
						      event->sample.period, 1 });
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct time_ledger *ledger = context;
	const struct playback *playback = ledger->playback;
	for (const struct event *event = batch->events;
	     event && event < batch->events + batch->count; event++) {
		if (event_is_sample_or_wait(event) && playback_includes(playback, event) &&
		    playback_selects_thread(playback, event))
			TRY(add_event(ledger, event));
	}
	return NULL;
}

struct error *time_ledger_init(struct time_ledger *ledger, struct playback *playback)
{
	*ledger = (struct time_ledger){ playback, .grid = grid_of(playback) };
	intern_table_init(&ledger->rows, sizeof(struct time_row), sizeof(struct time_row));
	INTERN_TABLE_INIT(&ledger->cells, struct time_cell, weight);
	return playback->header->sources & (SOURCE_CPU | SOURCE_OFF_CPU)
		       ? playback_add_consumer(playback, consume, ledger)
		       : NULL;
}

void time_ledger_deinit(struct time_ledger *ledger)
{
	intern_table_deinit(&ledger->rows);
	intern_table_deinit(&ledger->cells);
}
