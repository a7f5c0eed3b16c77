/* Names the sites behind the parts, across processes, and says what limits the answer. */
#include "analyzer/models/memory_process.h"
#include "analyzer/symbols/allocators.h"

/* A doubt about a smaller part of the RSS than one in so many is not worth a warning. */
enum { NOTABLE_PART = 10 };

struct gathering {
	const struct memory_model *model;
	struct memory_summary summary;
	struct closing_span span;
	struct intern_table sites;
	struct map pids; /* of the processes that count at the end */
};

static void gathering_deinit(struct gathering *gathering)
{
	intern_table_deinit(&gathering->sites);
	map_deinit(&gathering->pids);
}

typedef struct error *share_visitor(struct gathering *gathering, const struct stack_share *share,
				    bool at_start);

static struct error *visit_shares(struct gathering *gathering, share_visitor *visit)
{
	const struct memory_model *model = gathering->model;
	VECTOR_FOR_EACH(slot, &model->processes) {
		const struct memory_process *process = *slot;
		if (process_counts_at_start(model, process)) {
			VECTOR_FOR_EACH(share, &process->start_mappings)
				TRY(visit(gathering, share, true));
		}
		if (!process_counts_at_end(model, process, gathering->span))
			continue;
		for (uint32_t id = 0; id < process->reading.mappings.count; id++)
			TRY(visit(gathering, intern_table_row(&process->reading.mappings, id),
				  false));
		for (uint32_t id = 0; id < process->pins.count; id++)
			TRY(visit(gathering, intern_table_row(&process->pins, id), false));
	}
	return NULL;
}

static struct error *request_stack(struct gathering *gathering, const struct stack_share *share,
				   bool at_start UNUSED)
{
	return symbols_request(&gathering->model->playback->symbols, share->stack);
}

static struct error *add_share(struct gathering *gathering, const struct stack_share *share,
			       bool at_start)
{
	const struct symbols *symbols = &gathering->model->playback->symbols;
	enum space space = share->part == PART_HEAP_OVERHEAD ? SPACE_HEAP : SPACE_MMAP;
	struct memory_site key = {
		.part = share->part,
		.call = allocator_caller(symbols, symbols_call_of(symbols, share->stack), space),
	};
	uint32_t id;
	TRY(intern_table_add(&gathering->sites, &key, &id));
	struct memory_site *site = intern_table_row(&gathering->sites, id);
	uint64_t *bytes = at_start ? &site->start_bytes : &site->bytes;
	*bytes = capped_sum(*bytes, share->bytes);
	/* Several processes may map the same pages, which the part counts once. */
	const struct memory_summary *summary = &gathering->summary;
	if (share->part == PART_FILE || share->part == PART_SHARED)
		*bytes = MIN(*bytes, (at_start ? summary->start : summary->end).parts[share->part]);
	if (at_start)
		return NULL;
	site->size = capped_sum(site->size, share->size);
	site->count += share->count;
	return NULL;
}

static int compare_sites(const void *left_site, const void *right_site)
{
	const struct memory_site *left = left_site;
	const struct memory_site *right = right_site;
	if (left->part != right->part)
		return COMPARE(left->part, right->part);
	return COMPARE(right->bytes, left->bytes) ?: COMPARE(left->call, right->call);
}

/* What the processes at the window's end add up to, besides their parts. */
struct doubts {
	uint64_t undivided;
	uint64_t ambiguous;
	uint64_t drift;
	uint64_t unclaimed; /* in the processes that were seen from their start */
	bool has_past; /* some process began with memory that no other in the report explains */
	bool has_workers;
	uint64_t walked; /* of the processes with a past, like the next */
	uint64_t unwalked;
	uint64_t overhead_with_past;
	uint64_t live_with_past;
};

static const struct image *image_of(const struct gathering *gathering,
				    const struct memory_process *process)
{
	return catalog_image(gathering->model->playback->catalog, process->image);
}

static void assess_process(const struct gathering *gathering, const struct memory_process *process,
			   struct doubts *doubts, struct memory_explanation *explanation)
{
	const struct grounds *grounds = &process->reading.grounds;
	const uint64_t *parts = process->usage.parts;
	/* The main thread's stack is no recorded mapping. */
	explanation->ended_threads += excess(grounds->thread_stacks, excess(grounds->threads, 1));

	doubts->undivided += !process->usage.is_divided;
	doubts->ambiguous = capped_sum(doubts->ambiguous, MAX(grounds->ambiguous, grounds->mixed));
	doubts->drift = capped_sum(doubts->drift, grounds->drift);
	if (!process->has_past) {
		doubts->unclaimed = capped_sum(doubts->unclaimed, grounds->unclaimed);
		return;
	}
	++*(process->is_walked ? &doubts->walked : &doubts->unwalked);
	if (process->is_walked)
		return;
	const struct image *image = image_of(gathering, process);
	bool is_worker =
		image->origin == IMAGE_FORK && map_find(&gathering->pids, image->parent_pid);
	*(is_worker ? &doubts->has_workers : &doubts->has_past) |= process->usage.is_divided;
	doubts->overhead_with_past =
		capped_sum(doubts->overhead_with_past, parts[PART_HEAP_OVERHEAD]);
	doubts->live_with_past = capped_sum(doubts->live_with_past, parts[PART_HEAP_LIVE]);
}

static struct error *assess(struct gathering *gathering, struct doubts *doubts,
			    struct memory_explanation *explanation)
{
	const struct memory_model *model = gathering->model;
	VECTOR_FOR_EACH(process, &model->processes) {
		if (process_counts_at_end(model, *process, gathering->span))
			TRY(map_set(&gathering->pids, image_of(gathering, *process)->pid, 0));
	}
	VECTOR_FOR_EACH(process, &model->processes) {
		if (process_counts_at_end(model, *process, gathering->span))
			assess_process(gathering, *process, doubts, explanation);
	}
	return NULL;
}

static struct error *warn_of_readings(const struct memory_summary *summary,
				      const struct doubts *doubts, uint64_t notable,
				      struct warnings *warnings)
{
	if (!summary->end.processes)
		return warnings_add(warnings, WARNING_LOUD,
				    "the trace has no RSS of a process that ran in the window: it "
				    "may have ended too soon, or been recorded with -a");
	if (doubts->undivided)
		TRY(warnings_add(
			warnings, WARNING_REMARK,
			"%s process%s no reading of the regions, so all but the live heap is "
			"unknown there: the run was too short, or the recorder too old",
			format_count(doubts->undivided).text,
			doubts->undivided == 1 ? " has" : "es have"));
	if (doubts->drift >= notable)
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "RSS moved by %s after the last reading of the regions, and the "
				 "parts of that are inferred from the live heap",
				 format_size(doubts->drift).text));
	uint64_t unclaimed = MIN(doubts->unclaimed, summary->end.parts[PART_ANONYMOUS]);
	if (unclaimed >= notable)
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "%s of the other mappings has no known caller: it is probably "
				 "static data, or else written pages of mapped files, or was "
				 "mapped by a direct system call",
				 format_size(unclaimed).text));
	if (doubts->ambiguous < notable)
		return NULL;
	return warnings_add(warnings, WARNING_REMARK,
			    "the kernel has merged mappings with their neighbours, so up to %s may "
			    "be given to the wrong one",
			    format_size(doubts->ambiguous).text);
}

static struct error *warn_of_heap(const struct gathering *gathering, const struct doubts *doubts,
				  uint64_t notable, struct warnings *warnings)
{
	const uint64_t *parts = gathering->summary.end.parts;
	if (doubts->has_past && parts[PART_UNKNOWN] >= notable)
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "what a process held before it was attached to or forked is "
				 "unknown, until recorded blocks take its place"));
	if (doubts->has_workers && parts[PART_UNKNOWN] >= notable)
		TRY(warnings_add(
			warnings, WARNING_REMARK,
			"the memory of unknown use %s the workers' own copies of the pages "
			"that they inherited and then wrote to",
			doubts->has_past ? "may include" : "is probably"));
	if (doubts->overhead_with_past >=
	    notable + memory_sampling_margin(&gathering->summary, MAX(doubts->live_with_past, 1)))
		TRY(warnings_add(
			warnings, WARNING_REMARK,
			"the heap grew by %s more than its recorded blocks; that counts as "
			"overhead, but may be a block from before the recording being filled",
			format_size(doubts->overhead_with_past).text));
	if (!gathering->summary.sample_interval)
		return NULL;
	return warnings_add(
		warnings, WARNING_REMARK,
		"the heap was sampled, so the line between live heap and overhead is an "
		"estimate, and the blocks that pin pages cannot be named; record without "
		"--sample for those");
}

/* Only a process with a past takes figures from a scan. */
static struct error *warn_of_scans(const struct gathering *gathering, struct warnings *warnings)
{
	const struct memory_model *model = gathering->model;
	VECTOR_FOR_EACH(process, &model->processes) {
		if (!process_counts_at_end(model, *process, gathering->span) ||
		    !(*process)->has_past)
			continue;
		const struct scans *scans = &model->heap->scans;
		const struct scan *refusal = scans_refusal(scans, (*process)->image);
		if (refusal && !(*process)->is_walked)
			TRY(warnings_add(warnings, WARNING_LOUD,
					 "a scan that would have explained the earlier heap was "
					 "refused: %s",
					 catalog_string(model->playback->catalog, refusal->label)));
		if (!(*process)->is_walked)
			continue;
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "the heap from before the recording is divided as the scans "
				 "found it"));
		if (scans_latest(scans, (*process)->image)->flags &
		    (SCAN_UNREADABLE | SCAN_DISTURBED))
			TRY(warnings_add(
				warnings, WARNING_LOUD,
				"a scan could not read all of the memory, or met a call of the "
				"allocator, so it may have missed blocks"));
	}
	return NULL;
}

struct error *memory_explain(const struct memory_model *model,
			     struct memory_explanation *explanation)
{
	struct gathering gathering CLEANUP(gathering_deinit) = {
		model, memory_summarize(model), .span = memory_closing_span(model)
	};
	INTERN_TABLE_INIT(&gathering.sites, struct memory_site, bytes);
	TRY(visit_shares(&gathering, request_stack));
	TRY(symbols_resolve(&model->playback->symbols));
	TRY(visit_shares(&gathering, add_share));
	for (uint32_t id = 0; id < gathering.sites.count; id++) {
		const struct memory_site *site = intern_table_row(&gathering.sites, id);
		if (site->bytes)
			TRY(VECTOR_PUSH(&explanation->sites, *site));
	}
	VECTOR_SORT(&explanation->sites, compare_sites);

	struct doubts doubts = { 0 };
	TRY(assess(&gathering, &doubts, explanation));
	const struct memory_total *end = &gathering.summary.end;
	uint64_t notable = MAX(MIB, end->rss / NOTABLE_PART);
	explanation->is_complete = gathering.summary.is_divided &&
				   end->parts[PART_UNKNOWN] + doubts.unclaimed < notable;
	explanation->is_past_known = doubts.walked && !doubts.unwalked;
	TRY(warn_of_readings(&gathering.summary, &doubts, notable, &explanation->warnings));
	TRY(warn_of_scans(&gathering, &explanation->warnings));
	return warn_of_heap(&gathering, &doubts, notable, &explanation->warnings);
}

void memory_explanation_deinit(struct memory_explanation *explanation)
{
	vector_deinit(&explanation->sites);
	warnings_deinit(&explanation->warnings);
}

struct error *memory_assess_coverage(const struct playback *playback,
				     struct memory_explanation *explanation,
				     struct coverage *coverage)
{
	TRY(coverage_assess(playback, SOURCE_HEAP, true, coverage, &explanation->warnings));
	/* The recorder suspects an unseen allocator, but the readings have left no room for one. */
	if (explanation->is_complete)
		coverage_drop_warnings(&explanation->warnings, NOTE_OF_SILENCE);
	if (explanation->is_past_known)
		coverage_drop_warnings(&explanation->warnings, REMARK_ON_ATTACH);
	return NULL;
}
