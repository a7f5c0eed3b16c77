/* The stub of registers.h. None of its instructions changes the flags or uses the stack. */
#include <assert.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/macros.h"
#include "recorder/agent/patches/relocator.h"
#include "recorder/targets/ptrace/registers.h"

enum { VECTORS = 32, PREDICATES = 16, FFR = PREDICATES, NEON_SIZE = 16, BASE = 8 };

/* These have 0 for each operand. */
#define A64_LDR_PREDICATE 0x85800000U
#define A64_LDR_VECTOR 0x85804000U
#define A64_WRFFR 0x25289000U

/* What follows the smallest stub: the SVE registers that a system call changes, and their loads. */
struct reloading {
	uint8_t values[sizeof(((struct kept_vectors *)0)->bytes)];
	size_t size;
	uint32_t code[VECTORS + PREDICATES + 2];
	size_t count;
};

static bool is_zero(const uint8_t *bytes, size_t size)
{
	while (size && !bytes[size - 1])
		size--;
	return !size;
}

/* The distance of a load counts in its register's own size. */
static void add_load(struct reloading *reloading, uint32_t load, const uint8_t *value, size_t size)
{
	size_t index = howmany(reloading->size, size);
	memcpy(reloading->values + index * size, value, size);
	reloading->size = (index + 1) * size;
	reloading->code[reloading->count++] = load | index >> 3 << 16 | index % 8 << 10 | BASE << 5;
}

/* FFR is loaded by way of p0. */
static void plan_reloading(const struct kept_vectors *kept, struct reloading *reloading)
{
	*reloading = (struct reloading){ 0 };
	if (!kept->size)
		return;
	size_t length = kept->header.length;
	const uint8_t *predicates = kept->bytes + VECTORS * length;
	bool has_ffr = !is_zero(predicates + FFR * length / 8, length / 8);
	if (has_ffr) {
		add_load(reloading, A64_LDR_PREDICATE, predicates + FFR * length / 8, length / 8);
		reloading->code[reloading->count++] = A64_WRFFR;
	}
	for (unsigned number = 0; number < PREDICATES; number++) {
		const uint8_t *value = predicates + number * length / 8;
		if (!is_zero(value, length / 8) || (!number && has_ffr))
			add_load(reloading, A64_LDR_PREDICATE | number, value, length / 8);
	}
	for (unsigned number = 0; number < VECTORS; number++) {
		const uint8_t *value = kept->bytes + number * length;
		if (!is_zero(value + NEON_SIZE, length - NEON_SIZE))
			add_load(reloading, A64_LDR_VECTOR | number, value, length);
	}
	reloading->size = roundup(reloading->size, sizeof(uint64_t));
}

size_t stub_size(const struct kept_vectors *vectors)
{
	struct reloading reloading;
	plan_reloading(vectors, &reloading);
	return SMALLEST_STUB + reloading.size +
	       roundup(reloading.count + 1, 2) * JUMP_SIZE * !!reloading.count;
}

static const uint8_t stub_entries[] = { [STUB_OPENS] = 0, [STUB_MAPS] = 12, [STUB_PLAIN] = 24 };

bool stub_make(uint8_t *stub, uint64_t address, const struct registers *original,
	       const struct kept_vectors *vectors, uint64_t signal_mask)
{
	enum { DETOUR = 13 }; /* in instructions */

	struct {
		uint32_t code[20];
		uint8_t jump[2 * JUMP_SIZE];
		uint64_t signal_mask;
		uint64_t arguments[6];
		uint64_t number;
	} made = { // clang-format off
		{ A64_SVC,
		  0x2a0003e4,                               /* mov w4, w0 */
		  A64_B | 2,                                /* over the next */
		  A64_SVC,
		  0x2a0403e0,                               /* mov w0, w4 */
		  A64_MOVZ | SYS_close << 5 | 8,
		  A64_SVC,
		  A64_MOVZ | SYS_rt_sigprocmask << 5 | 8,
		  A64_MOVZ | SIG_SETMASK << 5 | 0,
		  A64_ADR | a64_adr_operand(52) | 1,        /* of signal_mask */
		  A64_MOVZ | 0 << 5 | 2,
		  A64_MOVZ | sizeof(signal_mask) << 5 | 3,
		  A64_SVC,
		  A64_ADR | a64_adr_operand(SMALLEST_STUB - DETOUR * JUMP_SIZE) | BASE,
		  A64_NOP,                                  /* or a jump to the reloading */
		  A64_ADR | a64_adr_operand(36) | 8,        /* of arguments */
		  0xa9400500,                               /* ldp x0, x1, [x8] */
		  0xa9410d02,                               /* ldp x2, x3, [x8, 16] */
		  0xa9421504,                               /* ldp x4, x5, [x8, 32] */
		  0xf9401908 },                             /* ldr x8, [x8, 48] */
		   // clang-format on
		   .signal_mask = signal_mask,
		   .number = original->x[8]
	};
	memcpy(made.arguments, original->x, sizeof(made.arguments));
	static_assert(sizeof(made) <= SMALLEST_STUB, "the stub fits");
	memset(stub, 0, stub_size(vectors));
	memcpy(stub, &made, sizeof(made));

	struct reloading reloading;
	plan_reloading(vectors, &reloading);
	if (reloading.count) {
		size_t detour = (DETOUR + 1) * JUMP_SIZE;
		size_t start = SMALLEST_STUB + reloading.size;
		size_t end = start + reloading.count * JUMP_SIZE;
		memcpy(stub + SMALLEST_STUB, reloading.values, reloading.size);
		memcpy(stub + start, reloading.code, end - start);
		relocator_make_jump(detour, start, stub + detour);
		relocator_make_jump(end, detour + JUMP_SIZE, stub + end);
	}
	return relocator_make_jump(address + sizeof(made.code), original->pc,
				   stub + sizeof(made.code));
}

void registers_enter_stub(struct registers *registers, uint64_t stub, enum stub_entry entry,
			  long number, const uint64_t arguments[6])
{
	registers_jump(registers, stub + stub_entries[entry]);
	registers->x[8] = number;
	memcpy(registers->x, arguments, 6 * sizeof(*arguments));
}
