#include "recorder/sources/heap_agent/callers.h"
#include "tests/unit/support/unit.h"

static struct error *count_greeting(void *count, uint32_t pid,
				    const struct preload_greeting *greeting UNUSED, int file UNUSED)
{
	*(int *)count += pid == (uint32_t)getpid();
	return NULL;
}

/* An empty message reads as the end that the kernel may report too soon. */
START_TEST(a_greeting_is_heard_after_a_read_of_nothing)
{
	struct preload_settings settings = { .socket = (uint64_t)getpid(), .secret = 7 };
	struct poller poller;
	struct callers callers;
	int count = 0;
	ck_assert_ptr_null(poller_init(&poller));
	ck_assert_ptr_null(callers_listen(&callers, &settings, 1024, &poller,
					  (struct greeting_handler){ count_greeting, &count }));

	struct sockaddr_un address;
	socklen_t size = preload_address(&settings, SOCKET_FOR_MEMORY, &address);
	int channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct preload_greeting greeting = { .secret = settings.secret };
	ck_assert_int_eq(connect(channel, (struct sockaddr *)&address, size), 0);
	ck_assert_int_eq(send(channel, "", 0, 0), 0);
	ck_assert_int_eq(send(channel, &greeting, sizeof(greeting), 0), sizeof(greeting));
	close(channel);

	ck_assert_ptr_null(callers_hear(&callers));
	ck_assert_int_eq(count, 1);
	callers_close(&callers);
	poller_deinit(&poller);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_greeting_is_heard_after_a_read_of_nothing);
}
