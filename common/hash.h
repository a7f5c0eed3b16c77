/*
 * Hash functions. hash_integer and hash_bytes give the same value in every run, so a result may be
 * stored in a trace. A table whose keys come from a file must mix in hash_seed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <xxhash.h>

static inline uint64_t hash_integer(uint64_t value)
{
	__uint128_t product = (__uint128_t)value * 0x9e3779b97f4a7c15;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The seed differs from run to run, so that no trace can be made whose keys all collide. */
extern uint64_t hash_seed;

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}
