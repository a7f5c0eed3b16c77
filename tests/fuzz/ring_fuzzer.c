/*
 * Drives both ends of some rings, while the target may overwrite their area. The first byte gives
 * the area's size. Each step after it is 4 bytes: an action, a ring, and a number in 16 bits.
 *
 * Until something is overwritten, every record must come out as it went in. Even after that, both
 * ends must stay within the area, and a producer must get room unless its ring is seen as damaged.
 */
#include "common/cursor.h"
#include "common/macros.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/unit/agent/test_rings.h"

enum action { PUT, WRITE, LOOK, READ, GIVE_BACK, INSIST, ALLOW, LIMIT, OVERWRITE, ACTION_COUNT };
enum { MAX_STEPS = 256 };

struct run {
	struct test_rings rings;
	bool is_overwritten;
	bool is_damaged[TEST_RINGS];
	uint32_t most_spare_blocks;
};

/* As in the recorder, a ring is left alone until it is counted, and once it is seen as damaged. */
static bool is_read(const struct run *run, uint32_t ring)
{
	return !run->is_damaged[ring] &&
	       (run->rings.consumers[ring].words || ring < run->rings.area->rings_used);
}

static void check_consumer(struct run *run, uint32_t ring, bool is_sound)
{
	const struct ring_consumer *consumer = &run->rings.consumers[ring];
	REQUIRE(is_sound || run->is_overwritten);
	run->is_damaged[ring] = !is_sound;
	if (!is_sound)
		return;
	REQUIRE(ring_readable(consumer) <= MIN(ring_backlog(consumer), RING_BLOCK_WORDS));
	REQUIRE(ring_readable(consumer) || !ring_backlog(consumer));
	REQUIRE(ring_backlog(consumer) <= (uint64_t)consumer->block_count * RING_BLOCK_WORDS);
}

static void look(struct run *run, uint32_t ring)
{
	if (is_read(run, ring))
		check_consumer(run, ring, ring_look(&run->rings.consumers[ring]));
}

static void read_records(struct run *run, uint32_t ring, size_t count)
{
	struct ring_consumer *consumer = &run->rings.consumers[ring];
	for (; count && is_read(run, ring) && ring_readable(consumer); count--) {
		if (!test_rings_take(&run->rings, ring)) {
			REQUIRE(run->is_overwritten);
			consumer->tail = consumer->end;
		}
		if (!ring_readable(consumer))
			check_consumer(run, ring, ring_go_on(consumer));
	}
}

static void drain(struct run *run, uint32_t ring)
{
	look(run, ring);
	read_records(run, ring, SIZE_MAX);
	ring_give_back(&run->rings.consumers[ring]);
}

static void write_record(struct run *run, uint32_t ring, size_t words, enum action action)
{
	struct test_rings *rings = &run->rings;
	struct ring_producer *producer = &rings->producers[ring];
	if (!producer->words && !ring_open(&rings->pool, producer, ring)) {
		REQUIRE(ring != RING_OF_LAST_RESORT);
		return;
	}
	if (test_rings_put(rings, ring, words) != RING_HAS_ROOM && action == INSIST) {
		drain(run, ring);
		REQUIRE(run->is_damaged[ring] ||
			test_rings_put(rings, ring, words) == RING_HAS_ROOM);
	}
	if (action != PUT)
		ring_publish(producer);
}

/* The number's low bits choose a field. The others move it a little, or replace it. */
static void overwrite(struct run *run, uint32_t ring, uint16_t number)
{
	struct ring_area *area = run->rings.area;
	struct ring_block *block = &area->blocks[ring % run->rings.pool.block_count];
	void *const fields[] = {
		&area->rings[ring].head,
		&area->rings[ring].tail,
		&area->rings[ring].first_block,
		&area->spare_blocks,
		&area->rings_used,
		&area->taken[0],
		&block->link,
		&block->words[0],
	};
	void *field = fields[number % ARRAY_LENGTH(fields)];
	uint64_t value;
	memcpy(&value, field, sizeof(value));
	uint64_t change = (uint64_t)(int8_t)(number >> 8) << (number >> 4 & 15) * 4;
	value = number & 8 ? value + change : change;
	memcpy(field, &value, sizeof(value));
	run->is_overwritten = true;
}

static void take_step(struct run *run, enum action action, uint32_t ring, uint16_t number)
{
	switch (action) {
	case LOOK:
		look(run, ring);
		break;
	case READ:
		read_records(run, ring, number);
		break;
	case GIVE_BACK:
		ring_give_back(&run->rings.consumers[ring]);
		break;
	case ALLOW:
		run->rings.area->spare_blocks = number;
		run->most_spare_blocks = MAX(run->most_spare_blocks, number);
		break;
	case LIMIT:
		run->rings.mappable_blocks = number;
		break;
	case OVERWRITE:
		overwrite(run, ring, number);
		break;
	default:
		write_record(run, ring, 1 + number % RING_BLOCK_WORDS, action);
	}
}

/* Once all is read, each ring has one block again. */
static void check_end(struct run *run)
{
	const struct ring_area *area = run->rings.area;
	int open_rings = 0;
	for (uint32_t ring = 0; ring < TEST_RINGS; ring++) {
		struct ring_producer *producer = &run->rings.producers[ring];
		if (producer->words)
			ring_publish(producer);
		drain(run, ring);
		REQUIRE(run->rings.consumers[ring].tail == producer->head);
		open_rings += producer->words || ring == RING_OF_LAST_RESORT;
	}
	REQUIRE(__builtin_popcountll(area->taken[0]) == open_rings);
	REQUIRE(area->blocks_used <= 2 * TEST_RINGS + run->most_spare_blocks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	struct run run = { .most_spare_blocks = RING_FIRST_SPARE_BLOCKS };
	test_rings_init(&run.rings, RING_MIN_BLOCKS << cursor_unsigned(&input, 1) % 4);
	for (int step = 0; step < MAX_STEPS && cursor_left(&input) >= 4; step++) {
		enum action action = cursor_unsigned(&input, 1) % ACTION_COUNT;
		uint32_t ring = cursor_unsigned(&input, 1) % TEST_RINGS;
		take_step(&run, action, ring, cursor_unsigned(&input, 2));
	}
	if (!run.is_overwritten)
		check_end(&run);
	test_rings_deinit(&run.rings);
	return 0;
}
