/* Memory as a sum of blocks, each weighed by the odds that sampling kept it. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "common/macros.h"

struct amount {
	uint64_t bytes;
	double blocks;
	/* The variances of the two estimates are 0 without sampling. */
	float bytes_variance;
	float blocks_variance;
};

/* By how much the amount is above the bound, or 0. */
static inline uint64_t excess(uint64_t amount, uint64_t bound)
{
	return amount - MIN(amount, bound);
}

/* Rounds to the nearest number that fits. */
static inline uint64_t round_unsigned(double value)
{
	return value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)(value + 0.5) : 0;
}

/* Estimates what `size` bytes stand for, if they are part of a sampled block of `whole_size`. */
static inline struct amount amount_of(uint64_t size, uint64_t whole_size, uint64_t interval)
{
	if (interval <= 1 || whole_size >= interval)
		return (struct amount){ .bytes = size, .blocks = 1 };
	double weight = (double)interval / (double)MAX(whole_size, 1);
	double bytes = (double)size * weight;
	double missed = 1 - 1 / weight;
	return (struct amount){ round_unsigned(bytes), weight, (float)(missed * bytes * bytes),
				(float)(missed * weight * weight) };
}

/* Adds one block's amount. A block that sampling was sure to keep has no variance. */
static inline void amount_add(struct amount *sum, struct amount amount)
{
	sum->bytes += amount.bytes;
	sum->blocks += amount.blocks;
	if (amount.blocks == 1)
		return;
	sum->bytes_variance += amount.bytes_variance;
	sum->blocks_variance += amount.blocks_variance;
}

static inline void amount_subtract(struct amount *sum, struct amount amount)
{
	sum->bytes -= amount.bytes;
	sum->blocks -= amount.blocks;
	if (amount.blocks == 1)
		return;
	sum->bytes_variance -= amount.bytes_variance;
	sum->blocks_variance -= amount.blocks_variance;
}

/*
 * An estimate is this close to the truth at least 19 times in 20. `step` is what one sample adds.
 * Few samples understate their own variance, so this is the wider side of the score interval.
 */
static inline uint64_t margin_of_error(double variance, double step)
{
	const double z = 1.96;
	double shift = z * z / 2 * step;
	return variance > 0 ? round_unsigned(shift + sqrt(z * z * variance + shift * shift)) : 0;
}
