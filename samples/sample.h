/* What keeps a sample's behaviour the same at every optimisation level. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())

/* The function keeps its name and its own frame, and each call in a loop one address. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME                                                                                      \
	__attribute__((noipa, optimize("no-optimize-sibling-calls",                                \
				       "no-reorder-blocks-and-partition", "no-unroll-loops")))
#endif

/* Makes the compiler assume that the block is used, so that its allocation stays. */
static inline __attribute__((always_inline)) void *keep(void *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}

/* Hides a constant from the compiler. */
static inline __attribute__((always_inline)) size_t opaque(size_t value)
{
	__asm__ volatile("" : "+r"(value));
	return value;
}

/* Ends the sample with status 99 if the system does not behave as it expects. */
#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);            \
			_Exit(99);                                                                 \
		}                                                                                  \
	} while (0)
