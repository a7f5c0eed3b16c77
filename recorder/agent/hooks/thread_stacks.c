#include "recorder/agent/hooks/thread_stacks.h"

#include <errno.h>
#include <linux/futex.h>

#include "recorder/agent/engine/events.h"
#include "recorder/agent/hooks/nesting.h"

enum { GATE_SHUT, GATE_AWAITED, GATE_OPEN };

/* Whoever sets the second of these records the release, before libc can reuse the stack. */
enum { FATE_EXITED = 1, FATE_CLAIMED = 2 };

/* glibc's descriptor of a thread is longer than this. */
enum { DESCRIPTOR_WORDS = 256 };

/*
 * On arm64, all static thread-local storage lies above the descriptor. On x86-64 it lies below, and
 * only its alignment leaves room above.
 */
enum { MOST_ABOVE_DESCRIPTOR = MOST_BELOW_THREAD_POINTER ? 64 << 20 : 128 << 10 };

static _Thread_local struct thread_stack own_stack;

/* Static storage lies at a fixed distance from the descriptor that a pthread_t points at. */
static struct thread_stack *stack_of(pthread_t thread)
{
	return (void *)(thread + ((uintptr_t)&own_stack - (uintptr_t)pthread_self()));
}

static void settle(struct thread_stack *stack, uint32_t fate)
{
	/* Once both are set, the stack and all that is in it can be gone at any moment. */
	uintptr_t address = stack->address;
	size_t size = stack->size;
	if (address && session.active &&
	    __atomic_fetch_or(&stack->fate, fate, __ATOMIC_ACQ_REL) ==
		    (fate ^ (FATE_EXITED | FATE_CLAIMED)))
		end_release(&self.thread, begin_release(&self.thread), true, RECORD_UNMAP, address,
			    size);
}

void thread_stack_notice_exit(void)
{
	settle(&own_stack, FATE_EXITED);
}

/* It ends in a tail call, so no frame of the agent's stays on the thread's stack. */
static void *start_thread(void *argument)
{
	struct thread_stack *stack = &own_stack;
	REPLACE(stack->gate, GATE_SHUT, GATE_AWAITED);
	while (LOAD(stack->gate) != GATE_OPEN)
		SYSTEM_CALL(futex, &stack->gate, FUTEX_WAIT_PRIVATE, GATE_AWAITED);
	host_watch_exit(&self.thread);
	return stack->routine(argument);
}

/*
 * pthread_getattr_np would allocate, and leave the guard out. The descriptor lies near the top of
 * the mapping, and has that mapping's address and size in two adjacent words.
 */
static void find_mapping(struct thread_stack *stack, pthread_t thread)
{
	const uintptr_t *words = (const uintptr_t *)thread;
	for (size_t index = 0; !stack->address && index + 1 < DESCRIPTOR_WORDS; index++) {
		uintptr_t address = words[index];
		uintptr_t size = words[index + 1];
		/* A thread's id beside a pointer can pass all but the comparison of the two. */
		if (address % MACHINE_SMALLEST_PAGE == 0 && size < address && address < thread &&
		    address + size - thread < MOST_ABOVE_DESCRIPTOR) {
			stack->address = address;
			stack->size = size;
		}
	}
}

/* A stack that the program provides is its own block or mapping already. */
static bool has_own_stack(const pthread_attr_t *attributes)
{
	void *address = NULL;
	size_t size = 0;
	/* glibc keeps the stack's top, and subtracts the size even if none was set. */
	return attributes && pthread_attr_getstack(attributes, &address, &size) == 0 && address &&
	       (uintptr_t)address + size;
}

static bool is_detached(const pthread_attr_t *attributes)
{
	int state = PTHREAD_CREATE_JOINABLE;
	return attributes && pthread_attr_getdetachstate(attributes, &state) == 0 &&
	       state == PTHREAD_CREATE_DETACHED;
}

static int create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
		  void *argument)
{
	__typeof__(pthread_create) *function = next_of_threads(NEXT_PTHREAD_CREATE);
	if (!function)
		return EAGAIN;
	/* Under a seccomp filter, the gate's system calls could be fatal. */
	if (!session.active || session.confined || !host_sees_exits() || has_own_stack(attributes))
		return function(thread, attributes, routine, argument);
	/* Callers that have no use for the id may all give the same place for it. */
	pthread_t id;
	int failure = function(&id, attributes, start_thread, argument);
	if (failure)
		return failure;

	*thread = id;
	struct thread_stack *stack = stack_of(id);
	stack->routine = routine;
	stack->fate = is_detached(attributes) ? FATE_CLAIMED : 0;
	find_mapping(stack, id);
	if (stack->address)
		record_new(&self.thread, OWN_FRAME, RECORD_MAP, stack->address, stack->size);
	if (__atomic_exchange_n(&stack->gate, GATE_OPEN, __ATOMIC_ACQ_REL) == GATE_AWAITED)
		SYSTEM_CALL(futex, &stack->gate, FUTEX_WAKE_PRIVATE, 1);
	return 0;
}

/* Each of the functions that join or detach takes a thread and up to three further words. */
typedef int claiming_function(pthread_t thread, uintptr_t second, uintptr_t third,
			      uintptr_t fourth);

static int claim(pthread_t thread, uintptr_t second, uintptr_t third, uintptr_t fourth,
		 enum next_function which)
{
	claiming_function *function = next_of_threads(which);
	if (!function)
		return ESRCH;
	if (thread)
		settle(stack_of(thread), FATE_CLAIMED);
	if (which == NEXT_PTHREAD_JOIN || which == NEXT_PTHREAD_DETACH)
		return function(thread, second, third, fourth);
	int failure = function(thread, second, third, fourth);
	if (failure == EBUSY || failure == ETIMEDOUT)
		REPLACE(stack_of(thread)->fate, FATE_CLAIMED, 0);
	return failure;
}

/*
 * Libraries tell from these functions whether a program has libpthread, so the hooks are only for
 * callers that were linked with them. Each has its first version, and that of glibc 2.34.
 */
#define EXPORT_IN_BOTH(function, symbol, version)                                                  \
	EXPORT __typeof__(function) versioned_old_##symbol __attribute__((alias(#function)));      \
	EXPORT __typeof__(function) versioned_new_##symbol __attribute__((alias(#function)));      \
	EXPORT_VERSION(versioned_old_##symbol, symbol, version);                                   \
	EXPORT_VERSION(versioned_new_##symbol, symbol, "GLIBC_2.34")

#define CLAIMING(name, symbol, version)                                                            \
	static int claim_##name(pthread_t thread, uintptr_t second, uintptr_t third,               \
				uintptr_t fourth)                                                  \
	{                                                                                          \
		return claim(thread, second, third, fourth, NEXT_##name);                          \
	}                                                                                          \
	EXPORT_IN_BOTH(claim_##name, symbol, version)

EXPORT_IN_BOTH(create, pthread_create, MACHINE_FIRST_GLIBC);
CLAIMING(PTHREAD_JOIN, pthread_join, MACHINE_FIRST_GLIBC);
CLAIMING(PTHREAD_DETACH, pthread_detach, MACHINE_FIRST_GLIBC);
CLAIMING(PTHREAD_TRYJOIN, pthread_tryjoin_np, MACHINE_GLIBC_OF_TRYJOIN);
CLAIMING(PTHREAD_TIMEDJOIN, pthread_timedjoin_np, MACHINE_GLIBC_OF_TRYJOIN);
CLAIMING(PTHREAD_CLOCKJOIN, pthread_clockjoin_np, "GLIBC_2.31");
