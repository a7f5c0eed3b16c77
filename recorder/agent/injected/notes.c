#include "recorder/agent/injected/notes.h"

#include <errno.h>
#include <sys/mman.h>

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/shared_memory.h"

/* Sets the lowest bit that is clear, and returns its number, or -1. */
static long take_bit(uint64_t *words, uint32_t count)
{
	for (uint32_t start = 0; start < count; start += 64) {
		uint64_t *bits = &words[start / 64];
		for (uint64_t seen; ~(seen = LOAD(*bits));) {
			uint32_t number = start + __builtin_ctzll(~seen);
			if (number >= count)
				return -1;
			if (REPLACE(*bits, seen, seen | 1ULL << number % 64))
				return number;
		}
	}
	return -1;
}

/* Starts zeroed. */
struct wait {
	struct patience patience;
	uint64_t heartbeat;
};

/*
 * Sleeps once, and returns false if it is time to give up instead. Once one thread has, none waits
 * until the recorder's heart beats again, and neither do its later children.
 */
static bool wait_on(struct wait *wait, struct wakeup *wakeup, uint32_t ticket)
{
	static uint64_t given_up_at;

	uint64_t heartbeat = LOAD(orders.lobby->heartbeat) + 1;
	if (lease_has_ended(&orders.lobby->lease) || LOAD(given_up_at) == heartbeat)
		return false;
	if (heartbeat != wait->heartbeat)
		*wait = (struct wait){ .heartbeat = heartbeat };
	if (!patience_sleep(&wait->patience, wakeup, ticket))
		STORE(given_up_at, heartbeat);
	return true;
}

static bool wait_for_answer(struct lobby *lobby, const struct note *note, uint32_t turn)
{
	for (struct wait wait = { 0 };;) {
		uint32_t ticket = wakeup_take_ticket(&lobby->answer);
		if (LOAD(note->turn) != turn || !wait_on(&wait, &lobby->answer, ticket))
			return LOAD(note->turn) != turn;
	}
}

static long take_note(struct lobby *lobby)
{
	long number = take_bit(lobby->notes_taken, MAX_NOTES);
	for (struct wait wait = { 0 }; number < 0;) {
		uint32_t ticket = wakeup_take_ticket(&lobby->has_room);
		number = take_bit(lobby->notes_taken, MAX_NOTES);
		if (number < 0 && !wait_on(&wait, &lobby->has_room, ticket))
			break;
	}
	return number;
}

/* Returns 0, -EAGAIN if the lobby stays full, or -ETIMEDOUT. */
static long post(const struct note_text *text, bool waits)
{
	struct lobby *lobby = orders.lobby;
	long number = take_note(lobby);
	if (number < 0)
		return -EAGAIN;
	struct note *note = &lobby->notes[number];
	uint32_t turn = LOAD(note->turn) | 1;
	note->text = *text;
	note->text.has_foreign_pids = orders.has_foreign_pids;
	note->is_abandoned = false;
	STORE(note->turn, turn);
	ADD(lobby->posted, 1);
	wakeup_wake(&lobby->bell, 1);
	if (!waits || wait_for_answer(lobby, note, turn))
		return 0;
	if (LOAD(note->turn) == turn)
		STORE(note->is_abandoned, true);
	return -ETIMEDOUT;
}

static bool sign_and_post(struct note_text *text, bool waits)
{
	text->tid = SYSTEM_CALL(gettid);
	text->stamp = text->stamp ?: session.key ? session_stamp() : 0;
	text->greeting.pid = SYSTEM_CALL(getpid);
	text->greeting.key = session.key;
	return post(text, waits) == 0;
}

void notes_tell(struct note_text text)
{
	sign_and_post(&text, false);
}

bool notes_ask(struct note_text text)
{
	return sign_and_post(&text, true);
}

/*
 * Maps the file's page at that offset. Given an old size of 0, mremap maps the file anew from a
 * page that is mapped, so this goes there in strides as long as the address space allows.
 */
static long map_page_at(uint64_t offset)
{
	long page = (long)orders.lobby;
	for (uint64_t stride = offset; offset;) {
		stride = MIN(stride, offset);
		long span = SYSTEM_CALL(mremap, page, 0, stride + page_size(), MREMAP_MAYMOVE);
		if (span < 0 && stride > page_size()) {
			stride = roundup(stride / 4, page_size());
			continue;
		}
		if (page != (long)orders.lobby)
			SYSTEM_CALL(munmap, page, page_size());
		if (span < 0)
			return span;
		SYSTEM_CALL(munmap, span, stride);
		page = span + (long)stride;
		offset -= stride;
	}
	return page;
}

static void give_seat_back(uint32_t seat)
{
	__atomic_and_fetch(&orders.lobby->seats_taken[seat / 64], ~(1ULL << seat % 64),
			   __ATOMIC_ACQ_REL);
}

static long take_seat(struct delivery *delivery)
{
	const struct seating *seating = &orders.seating;
	delivery->memory = take_bit(orders.lobby->seats_taken, seating->seat_count);
	if (delivery->memory < 0)
		return -EUSERS;
	long page = map_page_at(seat_offset(seating, delivery->memory));
	long failure = page < 0 ? page
				: shared_memory_adopt((const void *)page, seating->block_count,
						      seating->limit);
	if (page >= 0)
		SYSTEM_CALL(munmap, page, page_size());
	if (failure)
		give_seat_back(delivery->memory);
	return failure;
}

static long greet(const struct delivery *delivery, const struct preload_greeting *greeting)
{
	/* Only the first process of a new pid namespace has no parent there. */
	orders.has_foreign_pids |= !greeting->parent_pid;
	struct note_text text = { NOTE_GREETING, greeting->pid, session_stamp(), *greeting,
				  .seat = delivery->memory };
	long failure = post(&text, orders.has_foreign_pids && greeting->parent_key);
	/* Its seat stays taken, since it has written there. */
	if (failure == -EAGAIN && greeting->failure)
		ADD(orders.lobby->turned_away, 1);
	return failure == -EAGAIN ? failure : 0;
}

static long excuse(const struct preload_greeting *greeting)
{
	return greet(&(struct delivery){ 0 }, greeting);
}

const struct courier lobby_courier = { take_seat, greet, excuse };
