#include "analyzer/models/ledgers.h"

#include "analyzer/models/candidates.h"
#include "analyzer/symbols/allocators.h"

/* The page takes a few bytes for a cell. Beyond this, longer steps keep it quick to open. */
enum { CELLS_FOR_A_SITE = 2, SPARE_CELLS = 1000000 };

#define NO_FINDING UINT32_MAX

/* This packs the last slot, which after an exit can be large, before the profiles take memory. */
static struct error *close_at_end(void *context, const struct event_batch *batch)
{
	struct ledgers *ledgers = context;
	const struct analysis *analysis = ledgers->analysis;
	if (!batch->end)
		return NULL;
	uint64_t sites = analysis->heap ? analysis->heap->sites.count : 0;
	TRY(heap_ledger_finish(&ledgers->heap, playback_end(analysis->playback),
			       ledgers->time.grid.step, CELLS_FOR_A_SITE * sites + SPARE_CELLS));
	ledgers->grid = ledgers->heap.grid;
	return time_ledger_coarsen(&ledgers->time, ledgers->grid);
}

struct error *ledgers_init(struct ledgers *ledgers, struct analysis *analysis)
{
	ledgers->analysis = analysis;
	INTERN_TABLE_INIT(&ledgers->rows, struct heap_row, finding);
	struct heap *heap = analysis->heap;
	heap_ledger_init(&ledgers->heap, analysis->playback, heap && heap->sample_interval);
	if (heap)
		heap->ledger = &ledgers->heap;
	TRY(time_ledger_init(&ledgers->time, analysis->playback));
	return playback_add_consumer(analysis->playback, close_at_end, ledgers);
}

void ledgers_deinit(struct ledgers *ledgers)
{
	heap_ledger_deinit(&ledgers->heap);
	time_ledger_deinit(&ledgers->time);
	intern_table_deinit(&ledgers->rows);
	vector_deinit(&ledgers->row_of_site);
	vector_deinit(&ledgers->passing);
	vector_deinit(&ledgers->charged_calls);
	own_frames_deinit(&ledgers->own);
}

static struct error *find_row(struct ledgers *ledgers, struct heap_row key, uint32_t *id)
{
	key.finding = NO_FINDING;
	return intern_table_add_under(&ledgers->rows, key.call, &key, id);
}

struct error *ledgers_row_of_entry(struct ledgers *ledgers, const struct profile_entry *entry,
				   uint32_t *id)
{
	bool in_kernel = space_source(ledgers->analysis->space) == SOURCE_KMEM;
	return find_row(ledgers,
			(struct heap_row){ in_kernel ? 0 : entry->image, entry->call,
					   .label = entry->label },
			id);
}

struct error *ledgers_row_of_placement(struct ledgers *ledgers, const struct placement *placed,
				       uint32_t *id)
{
	const struct symbols *symbols = &ledgers->analysis->playback->symbols;
	uint32_t call = symbols_call_of(symbols, placed->stack);
	return find_row(ledgers,
			(struct heap_row){ placed->image,
					   .call = allocator_caller(symbols, call, SPACE_HEAP) },
			id);
}

/* How many blocks a range leaves is not known yet, so this finds the most that would be hidden. */
static uint32_t most_runtime_blocks(struct analysis *analysis, struct runtime_suspect suspect)
{
	if (analysis->query.shows_runtime_blocks || analysis->space != SPACE_HEAP)
		return 0;
	uint64_t hidden = 0;
	uint64_t shown = (uint64_t)UINT32_MAX + 1;
	for (suspect.blocks = 1; suspect.blocks > hidden; suspect.blocks = (hidden + shown) / 2)
		*(is_runtime_block(&analysis->runtime_blocks, suspect) ? &hidden : &shown) =
			suspect.blocks;
	return hidden;
}

static struct error *add_site(struct ledgers *ledgers, const struct heap_site *site, uint32_t *id)
{
	struct analysis *analysis = ledgers->analysis;
	const struct symbols *symbols = &analysis->playback->symbols;
	uint32_t call = symbols_call_of(symbols, site->stack);
	bool is_suppressed;
	TRY(suppressions_match(&analysis->suppressions, symbols,
			       (struct suppression_subject){ site->image, call, site->heap_call },
			       &analysis->profiles[COST_LEAKED]->warnings, &is_suppressed));
	size_t known = ledgers->rows.count;
	TRY(find_row(ledgers,
		     (struct heap_row){ site->owner,
					allocator_caller(symbols, call, analysis->space),
					site->label, .is_suppressed = is_suppressed },
		     id));
	struct heap_row *row = ledgers_row(ledgers, *id);
	row->uncertain |= site->uncertain;
	uint64_t size =
		round_unsigned((double)site->allocated.bytes / fmax(site->allocated.blocks, 1));
	if (ledgers->rows.count > known)
		row->runtime_blocks = most_runtime_blocks(
			analysis,
			(struct runtime_suspect){ site->image, row->call, .bytes = size });
	return NULL;
}

/* A runtime's blocks are shown if they grow, which only the whole recording can tell. */
static struct error *add_leak(struct ledgers *ledgers, const struct profile_entry *entry,
			      uint32_t finding)
{
	uint32_t id;
	TRY(ledgers_row_of_entry(ledgers, entry, &id));
	struct heap_row *row = ledgers_row(ledgers, id);
	row->finding = finding;
	if (entry_is_growing(ledgers->analysis->profiles[COST_LEAKED], entry))
		row->runtime_blocks = 0;
	return NULL;
}

struct title {
	struct place place;
	/* Not part of the title's identity: */
	uint32_t finding;
};

static struct error *find_title(struct intern_table *titles, const struct symbols *symbols,
				uint32_t call, uint32_t label, struct title **title)
{
	struct title key = { finding_line(symbols, call, label), NO_FINDING };
	uint32_t id;
	TRY(intern_table_add(titles, &key, &id));
	*title = intern_table_row(titles, id);
	return NULL;
}

/* A row without leaks joins the finding of its line, and of a split one, the part that is calm. */
static struct error *give_findings(struct ledgers *ledgers, const struct profile *leaks)
{
	struct intern_table titles CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&titles, struct title, place.frame);
	struct title *title;
	for (uint32_t index = 0; index < leaks->findings.count; index++) {
		const struct finding *finding = &leaks->findings.items[index];
		VECTOR_FOR_EACH(site, &finding->sites)
			TRY(add_leak(ledgers, &leaks->entries.items[*site], index));
		VECTOR_FOR_EACH(id, &finding->parts) {
			const struct finding *part = &leaks->separate_findings.items[*id];
			TRY(find_title(&titles, leaks->symbols, part->call, part->label, &title));
			title->finding = index;
		}
	}
	for (uint32_t id = 0; id < ledgers->rows.count; id++) {
		struct heap_row *row = ledgers_row(ledgers, id);
		if (row->finding != NO_FINDING)
			continue;
		uint32_t call = own_frames_first(&ledgers->own, row->call);
		TRY(find_title(&titles, leaks->symbols, call, row->label, &title));
		if (title->finding == NO_FINDING) {
			title->finding = leaks->findings.count + ledgers->passing.count;
			TRY(VECTOR_PUSH(&ledgers->passing, call));
		}
		row->finding = title->finding;
	}
	return NULL;
}

static struct error *finish_heap(struct ledgers *ledgers)
{
	struct analysis *analysis = ledgers->analysis;
	const struct heap *heap = analysis->heap;
	for (uint32_t id = 0; id < heap->sites.count; id++)
		TRY(symbols_request(&analysis->playback->symbols, heap_site(heap, id)->stack));
	TRY(symbols_resolve(&analysis->playback->symbols));
	TRY(runtime_blocks_update(&analysis->runtime_blocks));
	TRY(own_frames_init(&ledgers->own, heap, &analysis->query.wrappers));

	TRY(VECTOR_EXTEND(&ledgers->row_of_site, heap->sites.count));
	for (uint32_t id = 0; id < heap->sites.count; id++)
		TRY(add_site(ledgers, heap_site(heap, id), &ledgers->row_of_site.items[id]));
	const struct profile *leaks = analysis->profiles[COST_LEAKED];
	VECTOR_FOR_EACH(placed, &leaks->holders.placements)
		TRY(ledgers_row_of_placement(ledgers, placed, &(uint32_t){ 0 }));
	return give_findings(ledgers, leaks);
}

/* The profiles have applied --focus and --ignore, and have found who waited. */
static struct error *charge_time(struct ledgers *ledgers, enum cost cost)
{
	const struct profile *profile = ledgers->analysis->profiles[cost];
	if (!profile)
		return NULL;
	struct map waiters CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(entry, &profile->entries) {
		struct map_entry *waiter;
		TRY(map_insert(&waiters, (uint64_t)entry->label << 32 | entry->call, &waiter));
		waiter->value = entry->waiter ?: waiter->value;
	}
	TRY(VECTOR_EXTEND(&ledgers->charged_calls, ledgers->time.rows.count));
	for (uint32_t id = 0; id < ledgers->time.rows.count; id++) {
		const struct time_row *row = intern_table_row(&ledgers->time.rows, id);
		if ((row->activity == ON_CPU) != (cost == COST_CPU))
			continue;
		uint32_t call = symbols_call_of(profile->symbols, row->stack);
		uint64_t name = catalog_thread(profile->playback->catalog, row->thread)->name;
		const struct map_entry *waiter = map_find(&waiters, name << 32 | call);
		if (waiter)
			ledgers->charged_calls.items[id] =
				1 + (row->activity == BLOCKED ? waiter->value : call);
	}
	return NULL;
}

struct error *ledgers_finish(struct ledgers *ledgers)
{
	struct analysis *analysis = ledgers->analysis;
	TRY(charge_time(ledgers, COST_CPU));
	TRY(charge_time(ledgers, COST_OFF_CPU));
	if (analysis->heap)
		return finish_heap(ledgers);
	return own_frames_init_by_names(&ledgers->own, &analysis->playback->symbols,
					&analysis->query.wrappers);
}
