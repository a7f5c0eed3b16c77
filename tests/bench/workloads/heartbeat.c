/*
 * heartbeat THREADS BLOCKS: one thread reads the clock without rest, and the others allocate once
 * in ten seconds. For each line of input it prints the longest time that the first was held up
 * since the line before, in seconds. It first fills a hash table with that many blocks, and loses
 * one in a thousand.
 */
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "sample.h"

struct entry {
	struct entry *next;
	char *value;
	uint64_t key[4];
};

static uint64_t longest;
static struct entry **volatile table;

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void *beat(void *unused)
{
	for (uint64_t last = now(), beats = 0;; beats++) {
		uint64_t time = now();
		if (time - last > __atomic_load_n(&longest, __ATOMIC_RELAXED))
			__atomic_store_n(&longest, time - last, __ATOMIC_RELAXED);
		last = time;
		if (beats % 256 == 0)
			free(keep(malloc(100)));
	}
	return unused;
}

static void *idle(void *unused)
{
	while (!sleep(10))
		free(keep(malloc(100)));
	return unused;
}

/* Chains lead all over the heap, as they do in a service that has run for long. */
FRAME static void fill_table(long blocks)
{
	long buckets = blocks / 4 + 1;
	table = calloc(buckets, sizeof(*table));
	for (long number = 1; number <= blocks / 2; number++) {
		struct entry *entry = keep(calloc(1, sizeof(*entry)));
		size_t size = 104 + random() % 64;
		entry->value = memset(malloc(size), 'v', size);
		if (number % 1000 == 1)
			continue;
		struct entry **bucket = &table[random() % buckets];
		entry->next = *bucket;
		*bucket = entry;
	}
}

int main(int count, char **arguments)
{
	REQUIRE(count == 3);
	fill_table(strtol(arguments[2], NULL, 10));
	pthread_t thread;
	for (long left = strtol(arguments[1], NULL, 10) - 1; left > 0; left--)
		REQUIRE(pthread_create(&thread, NULL, left == 1 ? beat : idle, NULL) == 0);
	while (getchar() != EOF) {
		printf("%.6f\n", (double)__atomic_exchange_n(&longest, 0, __ATOMIC_RELAXED) / 1e9);
		fflush(stdout);
	}
}
