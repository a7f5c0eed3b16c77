#include "analyzer/symbols/locate/worker.h"

#include <signal.h>
#include <sys/mman.h>

#include "common/units.h"
#include "tests/unit/support/unit.h"

enum ending { SUCCEED, FAIL, CRASH, EXIT, SPIN, EAT_MEMORY };

static struct error *send_then_end(void *context, struct buffer *answer)
{
	worker_confine(0);
	buffer_printf(answer, "early");
	TRY(worker_send(answer));
	buffer_printf(answer, " late");
	switch (*(enum ending *)context) {
	case SUCCEED:
		return NULL;
	case FAIL:
		return error_create("as planned");
	case CRASH:
		raise(SIGKILL);
		break;
	case EXIT:
		_exit(0);
	case SPIN:
		for (volatile bool forever = true; forever;)
			continue;
		break;
	case EAT_MEMORY:
		if (mmap(NULL, 2 * GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
		    MAP_FAILED)
			return error_no_memory();
	}
	return NULL;
}

static const struct {
	enum ending ending;
	const char *failure;
	const char *answer;
} cases[] = {
	{ SUCCEED, NULL, "early late" }, { FAIL, "as planned", "early late" },
	{ CRASH, "crashed", "early" },	 { EXIT, "crashed", "early" },
	{ SPIN, "too long", "early" },	 { EAT_MEMORY, "memory", "early late" },
};

START_TEST(what_was_sent_survives_any_ending)
{
	enum ending ending = cases[_i].ending;
	struct buffer answer CLEANUP(buffer_deinit) = { 0 };
	ASSERT_FAILS(worker_run(send_then_end, &ending, &answer), cases[_i].failure);
	buffer_put_byte(&answer, 0);
	ck_assert_str_eq((const char *)answer.bytes, cases[_i].answer);
}
END_TEST

static struct error *send_much(void *context, struct buffer *answer)
{
	for (uint64_t number = 0; number < *(uint64_t *)context; number++)
		buffer_put_unsigned(answer, number, sizeof(number));
	return NULL;
}

/* A parent may pass that setting on, and waitpid then has no status to give. */
START_TEST(a_long_answer_arrives_while_sigchld_is_ignored)
{
	signal(SIGCHLD, SIG_IGN);
	uint64_t count = MIB;
	struct buffer answer CLEANUP(buffer_deinit) = { 0 };
	ASSERT_OK(worker_run(send_much, &count, &answer));
	ck_assert_uint_eq(answer.size, count * sizeof(count));
	ck_assert_uint_eq(le64toh(((uint64_t *)answer.bytes)[count - 1]), count - 1);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, what_was_sent_survives_any_ending, 0, ARRAY_LENGTH(cases));
	tcase_add_test(tests, a_long_answer_arrives_while_sigchld_is_ignored);
}
