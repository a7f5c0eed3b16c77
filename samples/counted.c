/*
 * Functions whose cost is known, to be counted beside a neighbour that faults and spins.
 *
 *     reel-record --count user:touch_pages -- counted && reel counters trace.reel
 *
 * With the argument "wait" it prints a line, and begins once it has read one. With "alone" the
 * neighbours end at once.
 */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "sample.h"

enum { OWN_PAGES = 4096, CALLS = 100, NAPS = 10, DEPTH = 5 };

static atomic_bool done;
static cpu_set_t allowed;
static jmp_buf way_out;

/* Once a thread has used all its pages it gives them back to the kernel, which makes them fresh. */
static void fault(int count)
{
	static _Thread_local volatile char *pages;
	static _Thread_local int used;
	if (!pages) {
		pages = mmap(NULL, OWN_PAGES * PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		REQUIRE(pages != MAP_FAILED);
		madvise((void *)pages, OWN_PAGES * PAGE, MADV_NOHUGEPAGE);
	}
	if (used + count > OWN_PAGES) {
		REQUIRE(madvise((void *)pages, OWN_PAGES * PAGE, MADV_DONTNEED) == 0);
		used = 0;
	}
	while (count--)
		pages[used++ * PAGE] = 1;
}

/* To the next CPU, if there is another. */
static void move(void)
{
	int cpu = sched_getcpu();
	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, &allowed));
	cpu_set_t next;
	CPU_ZERO(&next);
	CPU_SET(cpu, &next);
	REQUIRE(sched_setaffinity(0, sizeof(next), &next) == 0);
}

static void *be_a_neighbour(void *unused)
{
	while (!done) {
		fault(16);
		for (int turn = 0; turn < 100000; turn++)
			opaque(turn);
	}
	return unused;
}

/* Touches 10 pages, and lets the neighbour run in between. */
FRAME void touch_pages(void)
{
	fault(5);
	sched_yield();
	fault(5);
}

/* Touches 3 pages on one CPU and 4 on another, and sleeps for 10 ms on each. */
FRAME void nap_and_move(void)
{
	const struct timespec nap = { .tv_nsec = 10000000 };
	fault(3);
	nanosleep(&nap, NULL);
	move();
	nanosleep(&nap, NULL);
	fault(4);
}

/* Touches 2 pages at each level. */
FRAME void recurse(int levels)
{
	fault(1);
	if (levels > 1)
		recurse(levels - 1);
	fault(1);
}

/* Touches 1 page and returns, or 5 and never does. */
FRAME void maybe_jump(int jump)
{
	fault(jump ? 5 : 1);
	if (jump)
		longjmp(way_out, 1);
}

FRAME void allocate(void)
{
	keep(malloc(1000));
}

FRAME void never_called(void)
{
}

static void jump_or_not(int jump)
{
	if (!setjmp(way_out))
		maybe_jump(jump);
}

FRAME int main(int count, char **arguments)
{
	/* The first use of some code faults too, so that is done outside the counted functions. */
	REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	fault(1);
	sched_yield();
	nanosleep(&(struct timespec){ 0 }, NULL);
	pthread_t neighbours[2];
	if (count > 1 && strcmp(arguments[1], "wait") == 0)
		REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() != EOF);
	done = count > 1 && strcmp(arguments[1], "alone") == 0;
	for (int index = 0; index < 2; index++) {
		move();
		REQUIRE(pthread_create(&neighbours[index], NULL, be_a_neighbour, NULL) == 0);
	}

	for (int call = 0; call < CALLS; call++) {
		touch_pages();
		recurse(DEPTH);
		jump_or_not(call % 4 == 0);
		allocate();
	}
	for (int call = 0; call < NAPS; call++)
		nap_and_move();

	done = 1;
	for (int index = 0; index < 2; index++)
		pthread_join(neighbours[index], NULL);
	puts("done");
	return 0;
}
