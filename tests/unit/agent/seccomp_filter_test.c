/* The kernel is the oracle: a child installs each filter, and makes the call. */
#include <errno.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/macros.h"
#include "recorder/agent/machine.h"
#include "recorder/agent/seccomp_filter.h"
#include "tests/unit/support/unit.h"

#define LOAD_FIELD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

enum { LENGTH = 16, ALL_ARGUMENTS = 63 };

static bool kernel_allows(const struct sock_fprog *filter, const struct planned_call *call)
{
	pid_t child = fork();
	if (child == 0) {
		const uint64_t *values = call->arguments;
		if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) != 0)
			_exit(2);
		long result = system_call(call->number, values[0], values[1], values[2], values[3],
					  values[4], values[5]);
		SYSTEM_CALL(exit_group, result != -EPERM);
	}
	int status = 0;
	ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
	ck_assert_int_le(WEXITSTATUS(status), 1);
	return WEXITSTATUS(status);
}

/* Its jumps go at most `reach` instructions further. */
static struct sock_filter draw_step(uint64_t *seed, uint32_t reach)
{
	static const uint16_t tests[] = { BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET };

	uint32_t constant = next_random(seed) % 4;
	uint8_t first = next_random(seed) % (reach + 1);
	uint8_t second = next_random(seed) % (reach + 1);
	uint32_t word = offsetof(struct seccomp_data, args) + next_random(seed) % 12 * 4;
	uint16_t test = tests[next_random(seed) % ARRAY_LENGTH(tests)];
	const struct sock_filter choices[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, word),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, word),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, constant),
		BPF_STMT(BPF_JMP | BPF_JA, first),
		BPF_JUMP(BPF_JMP | test | BPF_K, constant, first, second),
		BPF_JUMP(BPF_JMP | test | BPF_K, constant, first, second),
		BPF_JUMP(BPF_JMP | test | BPF_K, constant, first, second),
		ALLOW,
		REFUSE,
	};
	return choices[next_random(seed) % ARRAY_LENGTH(choices)];
}

START_TEST(random_filters_are_judged_as_by_the_kernel)
{
	enum { ROUNDS = 300, PREFACE = 7 };

	uint64_t seed = 1;
	int allowed = 0;
	for (int round = 0; round < ROUNDS; round++) {
		struct sock_filter steps[LENGTH] = {
			LOAD_FIELD(arch),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MACHINE_AUDIT_ARCH, 1, 0),
			REFUSE,
			LOAD_FIELD(nr),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpid, 1, 0),
			ALLOW,
			LOAD_FIELD(args[1]),
			[LENGTH - 2] = ALLOW,
			REFUSE,
		};
		for (uint32_t at = PREFACE; at < LENGTH - 2; at++)
			steps[at] = draw_step(&seed, MIN(LENGTH - 2 - at, 2));
		struct planned_call call = { SYS_getpid, ALL_ARGUMENTS, { 0 } };
		for (size_t index = 0; index < ARRAY_LENGTH(call.arguments); index++)
			call.arguments[index] = next_random(&seed) & 0x300000003;
		struct sock_fprog filter = { LENGTH, steps };
		bool expected = kernel_allows(&filter, &call);
		ck_assert_msg(seccomp_filter_allows(&filter, &call) == expected, "round %d", round);
		allowed += expected;
	}
	ck_assert(allowed > ROUNDS / 4 && allowed < ROUNDS * 3 / 4);
}

START_TEST(doubt_is_a_refusal)
{
	const struct sock_filter doubtful[] = {
		LOAD_FIELD(args[0]),
		LOAD_FIELD(instruction_pointer),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data)),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
		BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	const struct planned_call call = { SYS_getpid, 1 << 1, { 0 } };
	struct sock_filter steps[] = { LOAD_FIELD(args[1]), ALLOW };
	const struct sock_fprog filter = { ARRAY_LENGTH(steps), steps };
	ck_assert(seccomp_filter_allows(&filter, &call));
	for (size_t index = 0; index < ARRAY_LENGTH(doubtful); index++) {
		steps[0] = doubtful[index];
		ck_assert_msg(!seccomp_filter_allows(&filter, &call), "step %zu", index);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, random_filters_are_judged_as_by_the_kernel);
	tcase_add_test(tests, doubt_is_a_refusal);
}
