/*
 * scribble SEED [WAY]: a target whose children damage the memory that libreel-heap.so shares with
 * the recorder, each in its own way or all in the one that is given, and go on allocating. The
 * parent then leaks one block, which must still be recorded.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/agent/ring/memory_file.h"

enum { CHILDREN = 60, ROUNDS = 5000 };

static uint64_t state;
static void *volatile sink;

static uint64_t draw(void)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return state ^ state >> 29;
}

static struct preload_memory *find_memory(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	while (maps && fgets(line, sizeof(line), maps)) {
		/* Later parts of the file are mapped elsewhere. */
		if (strstr(line, "memfd:reel-heap") && strstr(line, "rw-s 00000000 "))
			return (struct preload_memory *)strtoull(line, NULL, 16);
	}
	_exit(1);
}

/* Records with sound stamps and kinds, so that the recorder gets as far as their contents. */
static void forge_records(struct ring_control *ring, uint64_t *words)
{
	uint64_t stamp = words[0] >> RECORD_STAMP_SHIFT << RECORD_STAMP_SHIFT;
	uint64_t head = ring->head;
	while (head < RING_BLOCK_WORDS - 16) {
		uint64_t kind = draw() % (RECORD_CODE + 1);
		uint64_t size = draw() % 64;
		words[head++] = stamp | (draw() % 4) << RECORD_FLAGS_SHIFT | kind;
		if (record_is_event(kind)) {
			words[head++] = draw();
			for (size_t word = 2; word < record_event_words(kind); word++)
				words[head++] = draw() << RECORD_LOW_BITS | draw() % 260;
			continue;
		}
		words[head++] = (draw() % 260 | draw() % 2 << 16) << RECORD_LOW_BITS | size;
		for (uint64_t done = 0; done < size; done += sizeof(*words))
			words[head++] = draw() % 2 ? draw() : (uintptr_t)draw + draw() % 512;
	}
	__atomic_store_n(&ring->head, head, __ATOMIC_RELEASE);
}

static void damage(int way)
{
	struct preload_memory *memory = find_memory();
	struct ring_area *area = preload_ring_area(memory);
	struct ring_control *ring = &area->rings[0];
	uint64_t *words = area->blocks[ring->first_block].words;
	if (way == 0) {
		for (size_t index = 0; index < preload_memory_size(0) / sizeof(*words); index++)
			((uint64_t *)memory)[index] = draw();
		memory->closed %= 2;
	} else if (way == 1) {
		for (size_t index = ring->head; index < RING_BLOCK_WORDS; index++)
			words[index] = draw() >> draw() % 64;
		ring->head = RING_BLOCK_WORDS;
	} else if (way == 2) {
		ring->pending_release = draw() >> draw() % 64;
		ring->head = draw() >> draw() % 64;
	} else if (way == 3) {
		for (size_t index = 0; index < sizeof(memory->unseen); index++)
			((uint8_t *)memory->unseen)[index] = draw();
		memory->unseen_count = memory->leaving = memory->exit_status = draw() % 1000;
		memory->lost[draw() % LOSS_CAUSE_COUNT] = draw();
	} else if (way == 4) {
		memory->closed = true;
	} else {
		forge_records(ring, words);
	}
}

static __attribute__((noinline)) void leak_after_damage(void)
{
	sink = malloc(4242);
}

int main(int count, char **arguments)
{
	for (int child = 0; count >= 2 && child < CHILDREN; child++) {
		state = strtoull(arguments[1], NULL, 10) * CHILDREN + child;
		if (fork() == 0) {
			damage(count > 2 ? (int)strtol(arguments[2], NULL, 10) : child % 7);
			for (int round = 0; round < ROUNDS; round++)
				free(sink = malloc(32));
			_exit(0);
		}
		int status;
		if (wait(&status) < 0 || status != 0)
			return 1;
	}
	leak_after_damage();
	return 0;
}
