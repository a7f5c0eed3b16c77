/* The heap model against a naive one, which notes who holds every address and looks at them all. */
#include <string.h>

#include "analyzer/models/heap.h"
#include "tests/unit/support/unit.h"

enum { SEEDS = 200, EVENTS = 600, ADDRESSES = 48, STACKS = 6, PIDS = 3, THREADS = 2, IMAGES = 24 };

struct naive_block {
	int owner;
	int stack;
	uint64_t time;
	uint64_t unit_size; /* a range holds one byte at each of its addresses */
	uint64_t units;
	uint32_t tid;
	bool thread_went_on;
};

struct naive_site {
	uint64_t allocated;
	uint64_t allocations;
	uint64_t temporary;
	uint64_t peak;
	uint64_t leaked;
	uint64_t leaked_blocks;
	uint64_t oldest_age;
	uint64_t live_until; /* one past the latest moment with a block */
	bool uncertain;
};

struct world {
	uint64_t random;
	enum space space;
	struct selection selection;
	uint64_t older_than;
	struct catalog catalog;
	struct trace_header header;
	struct trace_status status;
	uint32_t stacks[STACKS];
	uint32_t threads[PIDS][THREADS];
	struct event events[EVENTS];

	struct naive_block blocks[EVENTS + 1];
	int holders[IMAGES][ADDRESSES]; /* index in blocks, or 0 */
	struct naive_site sites[IMAGES][STACKS];
	uint64_t peak;
	bool in_window;
};

static uint64_t below(struct world *world, uint64_t limit)
{
	return next_random(&world->random) % limit;
}

static bool has_ranges(const struct world *world)
{
	return world->space == SPACE_MMAP || world->space == SPACE_PAGE;
}

static int owner_of(const struct world *world, uint32_t thread)
{
	return world->space >= SPACE_SLAB ? 0 : (int)catalog_thread(&world->catalog, thread)->image;
}

static void start_image(struct world *world, int pid, uint64_t time)
{
	struct image image = { .start_time = time, .pid = pid + 1 };
	struct thread thread = { 0 };
	ASSERT_OK(catalog_add(&world->catalog, TABLE_IMAGES, &image, &thread.image));
	for (int index = 0; index < THREADS; index++) {
		thread.tid = 10 * image.pid + index;
		ASSERT_OK(catalog_add(&world->catalog, TABLE_THREADS, &thread,
				      &world->threads[pid][index]));
	}
}

static struct naive_site *site_of(struct world *world, int block)
{
	return &world->sites[world->blocks[block].owner][world->blocks[block].stack];
}

static void look_at_everything(struct world *world, uint64_t time)
{
	uint64_t live[IMAGES][STACKS] = { 0 };
	uint64_t total = 0;
	for (int owner = 0; owner < IMAGES; owner++) {
		for (int address = 0; address < ADDRESSES; address++) {
			int block = world->holders[owner][address];
			if (!block)
				continue;
			live[owner][world->blocks[block].stack] += world->blocks[block].unit_size;
			total += world->blocks[block].unit_size;
			site_of(world, block)->live_until = time + 1;
		}
	}
	if (time < world->selection.from || (world->in_window && total <= world->peak))
		return;
	world->in_window = true;
	world->peak = total;
	for (int index = 0; index < IMAGES * STACKS; index++)
		world->sites[index / STACKS][index % STACKS].peak =
			live[index / STACKS][index % STACKS];
}

static void end_owner(struct world *world, int owner, uint64_t time, bool leaks)
{
	const int *holders = world->holders[owner];
	for (int address = 0; leaks && address < ADDRESSES; address++) {
		const struct naive_block *block = &world->blocks[holders[address]];
		if (!holders[address] || block->time < world->selection.from ||
		    time - block->time < world->older_than)
			continue;
		struct naive_site *site = site_of(world, holders[address]);
		site->leaked += block->unit_size;
		site->leaked_blocks += !address || holders[address - 1] != holders[address];
		site->oldest_age = MAX(site->oldest_age, time - block->time);
	}
	memset(world->holders[owner], 0, sizeof(world->holders[owner]));
}

static void allocate(struct world *world, struct event *event, int id, uint64_t units)
{
	struct naive_block *block = &world->blocks[id];
	int owner = owner_of(world, event->thread);
	uint32_t tid = catalog_thread(&world->catalog, event->thread)->tid;
	for (struct naive_block *earlier = world->blocks; earlier < block; earlier++)
		earlier->thread_went_on |= earlier->owner == owner && earlier->tid == tid;
	*block = (struct naive_block){
		.owner = owner,
		.stack = (int)below(world, STACKS),
		.time = event->time,
		.unit_size =
			has_ranges(world) ? 1 : below(world, 100) << (below(world, 50) ? 0 : 30),
		.units = units,
		.tid = tid,
	};
	event->stack = world->stacks[block->stack];
	event->block.size = units * block->unit_size;
	for (uint64_t unit = 0; unit < units; unit++)
		world->holders[block->owner][event->block.address + unit] = id;
	if (event->time >= world->selection.from) {
		site_of(world, id)->allocated += event->block.size;
		site_of(world, id)->allocations++;
	}
}

static void release(struct world *world, struct event *event, uint64_t units)
{
	int *holders = world->holders[owner_of(world, event->thread)] + event->block.address;
	event->block.size = has_ranges(world) ? units : 0;
	for (uint64_t unit = 0; unit < units; unit++) {
		int id = holders[unit];
		uint64_t freed = 0;
		for (uint64_t other = unit; id && other < units; other++) {
			freed += holders[other] == id;
			holders[other] = holders[other] == id ? 0 : holders[other];
		}
		const struct naive_block *block = &world->blocks[id];
		if (id && freed == block->units && !block->thread_went_on &&
		    block->time >= world->selection.from)
			site_of(world, id)->temporary++;
	}
}

static void lose_events(struct world *world, struct event *event)
{
	event->kind = EVENT_LOSS;
	event->sources = space_source(world->space);
	event->thread = below(world, 2) ? event->thread : 0;
	event->span.from = event->time - below(world, MIN(event->time, 20));
	for (int index = 0; index < IMAGES * STACKS; index++) {
		struct naive_site *site = &world->sites[index / STACKS][index % STACKS];
		bool concerned = !event->thread || owner_of(world, event->thread) == index / STACKS;
		site->uncertain |= concerned && site->live_until > event->span.from;
	}
}

/* Makes up an event, and applies it to the naive model. Returns how many it made. */
static int take_step(struct world *world, int index, uint64_t time)
{
	struct event *event = &world->events[index];
	int pid = (int)below(world, PIDS);
	*event = (struct event){ .time = time,
				 .thread = world->threads[pid][below(world, THREADS)] };
	uint64_t choice = below(world, 400);
	if (choice == 0) {
		lose_events(world, event);
		return 1;
	}
	if (choice < 8 && catalog_count(&world->catalog, TABLE_IMAGES) < IMAGES &&
	    index + 1 < EVENTS) {
		bool exits = choice % 2;
		if (world->space < SPACE_SLAB)
			end_owner(world, owner_of(world, event->thread), time, exits);
		start_image(world, pid, time);
		event->kind = EVENT_EXIT;
		event[exits] = (struct event){ .time = time,
					       .kind = exits ? EVENT_FORK : EVENT_EXEC,
					       .thread = world->threads[pid][0] };
		return 1 + exits;
	}

	bool allocates = choice % 2;
	event->kind = 2 * world->space + !allocates;
	event->block.address = below(world, ADDRESSES);
	uint64_t units =
		has_ranges(world) ? 1 + below(world, MIN(ADDRESSES - event->block.address, 9)) : 1;
	if (allocates)
		allocate(world, event, index + 1, units);
	else
		release(world, event, units);
	return 1;
}

static void simulate(struct world *world)
{
	ASSERT_OK(catalog_init(&world->catalog));
	for (int index = 0; index < STACKS; index++) {
		uint32_t frame;
		ASSERT_OK(catalog_add(&world->catalog, TABLE_FRAMES,
				      &(struct frame){ .address = index + 1 }, &frame));
		ASSERT_OK(catalog_add_stack(&world->catalog, STACK_EMPTY, frame,
					    &world->stacks[index]));
	}
	for (int pid = 0; pid < PIDS; pid++)
		start_image(world, pid, 0);

	uint64_t time = 0;
	for (int index = 0; index < EVENTS;) {
		time += 1 + below(world, 3);
		look_at_everything(world, time);
		index += take_step(world, index, time);
		look_at_everything(world, time);
	}
	world->status.end_time = time + 5;
	for (int owner = 0; owner < IMAGES; owner++)
		end_owner(world, owner, world->status.end_time, true);
}

static void compare_sites(struct world *world, const struct heap *heap)
{
	uint64_t allocations = 0;
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		const struct heap_site *site = heap_site(heap, id);
		const struct naive_site *naive =
			&world->sites[site->owner][site->stack - world->stacks[0]];
		ck_assert_uint_eq(site->allocated.bytes, naive->allocated);
		ck_assert_uint_eq(site->allocated.blocks, naive->allocations);
		ck_assert_uint_eq(heap_site_sum(heap, id, SUM_TEMPORARY)->blocks, naive->temporary);
		ck_assert_uint_eq(heap_site_sum(heap, id, SUM_PEAK)->bytes, naive->peak);
		ck_assert_uint_eq(site->leaked.bytes, naive->leaked);
		ck_assert_uint_eq(site->leaked.blocks, naive->leaked_blocks);
		ck_assert_uint_eq(site->oldest_age, naive->oldest_age);
		ck_assert_int_eq(site->uncertain || site->uncertain_before_window,
				 naive->uncertain);
		allocations += naive->allocations;
	}
	for (int index = 0; index < IMAGES * STACKS; index++)
		allocations -= world->sites[index / STACKS][index % STACKS].allocations;
	ck_assert_uint_eq(allocations, 0);
	ck_assert_uint_eq(heap->peak_bytes, world->peak);
}

START_TEST(agrees_with_the_naive_model)
{
	for (int seed = _i; seed < SEEDS; seed += SPACE_COUNT) {
		struct world *world AUTO_FREE = calloc(1, sizeof(*world));
		ck_assert(world);
		world->random = seed;
		world->space = _i;
		world->selection.to = UINT64_MAX;
		world->selection.from = below(world, 2) ? below(world, EVENTS) : 0;
		world->older_than = below(world, 2) ? below(world, 100) : 0;
		simulate(world);

		struct playback playback = { .selection = world->selection,
					     .outside_kinds = ALL_KINDS,
					     .catalog = &world->catalog,
					     .header = &world->header,
					     .status = &world->status };
		struct heap *heap AUTO(heap_destroy) = NULL;
		ASSERT_OK(heap_create(&playback, world->space, &heap));
		heap->features = HEAP_TEMPORARY | HEAP_LEAKS | HEAP_PEAK;
		heap->older_than = world->older_than;
		ASSERT_OK(heap_consume(
			heap, &(struct event_batch){ .events = world->events, .count = EVENTS }));
		ASSERT_OK(heap_consume(heap, &(struct event_batch){ .end = true }));
		compare_sites(world, heap);
		catalog_deinit(&world->catalog);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, agrees_with_the_naive_model, 0, SPACE_COUNT);
}
