#include "common/hash.h"

#include <sys/auxv.h>

uint64_t hash_seed;

/*
 * The kernel gives each program 16 random bytes. The C library makes its stack canary of them, so
 * they are hashed rather than used as they are.
 */
static __attribute__((constructor)) void draw_seed(void)
{
	hash_seed = hash_bytes((const void *)getauxval(AT_RANDOM), 16);
}
