/*
 * A futex on which threads sleep until something has changed, also across processes.
 *
 * A sleeper takes a ticket, looks once more whether it has to sleep, and sleeps with the ticket.
 * The waker makes its change first. Then either the sleeper sees the change, or the waker the
 * ticket.
 */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <time.h>

#include "recorder/agent/machine.h"

struct wakeup {
	uint32_t word; /* odd while a ticket is out; each wake-up makes it the next even number */
};

static inline uint32_t wakeup_take_ticket(struct wakeup *wakeup)
{
	uint32_t ticket = __atomic_or_fetch(&wakeup->word, 1, __ATOMIC_ACQ_REL);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return ticket;
}

static inline bool wakeup_is_awaited(const struct wakeup *wakeup)
{
	return LOAD(wakeup->word) & 1;
}

/* The time must be under a second. Returns whether it ran out. A signal ends the sleep too. */
static inline bool wakeup_sleep(struct wakeup *wakeup, uint32_t ticket, long nanoseconds)
{
	struct timespec time = { .tv_nsec = nanoseconds };
	return SYSTEM_CALL(futex, &wakeup->word, FUTEX_WAIT, ticket, &time) == -ETIMEDOUT;
}

/* Voids the tickets that are out, and returns whether there were any. It makes no system call. */
static inline bool wakeup_void_tickets(struct wakeup *wakeup)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	uint32_t word = LOAD(wakeup->word);
	return word & 1 && REPLACE(wakeup->word, word, word + 1);
}

/* If it wakes fewer than all, each that wakes must take a new ticket on behalf of the rest. */
static inline void wakeup_wake(struct wakeup *wakeup, int sleepers)
{
	if (wakeup_void_tickets(wakeup))
		SYSTEM_CALL(futex, &wakeup->word, FUTEX_WAKE, sleepers);
}
