/*
 * scribble SEED: a target whose children damage the memory that libreel-heap.so shares with the
 * recorder, each in its own way. The parent then leaks one block, which must still be recorded.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/agent/protocol.h"

enum { CHILDREN = 60 };

static uint64_t state;
static void *volatile sink;

static uint64_t draw(void)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return state ^ state >> 29;
}

static struct preload_memory *find_memory(size_t *size)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	while (maps && fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "memfd:reel-heap"))
			continue;
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);
		*size = strtoull(rest + 1, NULL, 16) - start;
		return (struct preload_memory *)start;
	}
	_exit(1);
}

/* Records with sound stamps and kinds, so that the recorder gets as far as their contents. */
static void forge_records(struct preload_ring *ring, uint64_t *words)
{
	uint64_t stamp = words[0] >> RECORD_STAMP_SHIFT << RECORD_STAMP_SHIFT;
	uint64_t head = ring->head;
	while (head < SMALL_RING_WORDS - 16) {
		uint64_t kind = draw() % (RECORD_CODE + 1);
		uint64_t size = draw() % 64;
		words[head++] = stamp | (draw() % 4) << RECORD_FLAGS_SHIFT | kind;
		if (kind <= RECORD_UNMAP) {
			words[head++] = draw();
			if (kind != RECORD_FREE)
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
	size_t size;
	struct preload_memory *memory = find_memory(&size);
	struct preload_ring *ring = &memory->rings[LARGE_RINGS];
	uint64_t *words = (uint64_t *)((char *)memory + size) - SMALL_RINGS * SMALL_RING_WORDS;
	if (way == 0) {
		for (size_t index = 0; index < sizeof(*memory) / sizeof(*words); index++)
			((uint64_t *)memory)[index] = draw();
	} else if (way == 1) {
		for (size_t index = ring->head; index < SMALL_RING_WORDS; index++)
			words[index] = draw() >> draw() % 64;
		ring->head = SMALL_RING_WORDS;
	} else if (way == 2) {
		ring->pending_release = draw() >> draw() % 64;
		ring->head = draw() >> draw() % 64;
	} else if (way == 3) {
		for (size_t index = 0; index < sizeof(memory->unseen); index++)
			((uint8_t *)memory->unseen)[index] = draw();
		memory->unseen_count = memory->leaving = memory->exit_status = draw() % 1000;
		memory->lost = draw();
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
	for (int child = 0; count == 2 && child < CHILDREN; child++) {
		state = strtoull(arguments[1], NULL, 10) * CHILDREN + child;
		if (fork() == 0) {
			damage(child % 6);
			_exit(0);
		}
		int status;
		if (wait(&status) < 0 || status != 0)
			return 1;
	}
	leak_after_damage();
	return 0;
}
