#include "recorder/agent/ring/consumer.h"

#include "common/macros.h"

void ring_consumer_init(struct ring_consumer *consumer, struct ring_area *area,
			uint32_t block_count, uint32_t ring)
{
	*consumer = (struct ring_consumer){ .control = &area->rings[ring],
					    .area = area,
					    .block_count = block_count };
}

static bool enter_block(struct ring_consumer *consumer, uint32_t number)
{
	if (number >= consumer->block_count)
		return false;
	consumer->block = number;
	consumer->words = consumer->area->blocks[number].words;
	consumer->block_start = consumer->tail;
	return true;
}

/* A link is set before the head passes it, so every link below the head is seen. */
bool ring_go_on(struct ring_consumer *consumer)
{
	struct ring_area *area = consumer->area;
	consumer->end = consumer->tail;
	while (ring_backlog(consumer)) {
		uint32_t block = consumer->block;
		union ring_link link = { LOAD(area->blocks[block].link.bits) };
		uint64_t readable = ring_backlog(consumer);
		if (link.is_set)
			readable = MIN(readable, link.position - (uint32_t)consumer->tail);
		if (readable > RING_BLOCK_WORDS)
			return false;
		consumer->end += readable;
		if (readable)
			break;
		/* No producer leaves a block that it has not written to, so this loop ends. */
		if (consumer->tail == consumer->block_start || !enter_block(consumer, link.block))
			return false;
		__atomic_and_fetch(&area->taken[block / 64], ~(1ULL << block % 64),
				   __ATOMIC_RELEASE);
	}
	return true;
}

bool ring_look(struct ring_consumer *consumer)
{
	uint64_t head = LOAD(consumer->control->head);
	/* A producer whose tail was overwritten would wait for ever for a ring that is empty. */
	if (LOAD(consumer->control->tail) != consumer->tail)
		ring_give_back(consumer);
	if (head == consumer->head)
		return true;
	if (head < consumer->head ||
	    head - consumer->tail > (uint64_t)consumer->block_count * RING_BLOCK_WORDS ||
	    (!consumer->words && !enter_block(consumer, LOAD(consumer->control->first_block))))
		return false;
	consumer->head = head;
	return ring_go_on(consumer);
}

uint32_t ring_usable_spare_blocks(const struct ring_area *area, uint32_t allowed)
{
	uint32_t refused = LOAD(area->refused_block);
	if (!refused || LOAD(area->blocks_used) > refused)
		return allowed;
	uint32_t rings = LOAD(area->rings_used);
	uint32_t for_rings = MAX(rings, RING_OF_LAST_RESORT + 1);
	return MIN(allowed, refused - MIN(refused, for_rings));
}
