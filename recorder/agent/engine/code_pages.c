#include "recorder/agent/engine/code_pages.h"

#include "recorder/agent/engine/session.h"

/* An entry has the number of a group of pages, above a bit for each of them. */
enum {
	GROUP_PAGES = 32,
	GROUP_SIZE = GROUP_PAGES * MACHINE_SMALLEST_PAGE,
	SET_BITS = 10,
	WAYS = 8
};

static uint64_t entries[1 << SET_BITS][WAYS];
static uint32_t additions;

/* The group's entry, or else a free one or one to replace. */
static uint64_t *entry_for(uint64_t group)
{
	uint64_t *set = entries[group * 0x9e3779b97f4a7c15 >> (64 - SET_BITS)];
	for (int way = 0; way < WAYS; way++) {
		uint64_t entry = LOAD(set[way]);
		if (!entry || entry >> GROUP_PAGES == group)
			return &set[way];
	}
	return &set[LOAD(additions) % WAYS];
}

bool code_pages_have(uint64_t address)
{
	uint64_t entry = LOAD(*entry_for(address / GROUP_SIZE));
	return entry >> GROUP_PAGES == address / GROUP_SIZE &&
	       entry >> address / MACHINE_SMALLEST_PAGE % GROUP_PAGES & 1;
}

static void change_page(uint64_t address, bool has_code)
{
	uint64_t group = address / GROUP_SIZE;
	uint64_t bit = 1ULL << address / MACHINE_SMALLEST_PAGE % GROUP_PAGES;
	uint64_t *place = entry_for(group);
	if (!has_code) {
		if (LOAD(*place) >> GROUP_PAGES == group)
			__atomic_and_fetch(place, ~bit, __ATOMIC_ACQ_REL);
		return;
	}
	uint64_t old = LOAD(*place);
	REPLACE(*place, old, (old >> GROUP_PAGES == group ? old : group << GROUP_PAGES) | bit);
}

void code_pages_add(uint64_t start, uint64_t end)
{
	ADD(additions, 1);
	for (; start < end; start += MACHINE_SMALLEST_PAGE)
		change_page(start, true);
}

void code_pages_remove(uint64_t start, uint64_t end)
{
	for (; LOAD(additions) && start < end; start += MACHINE_SMALLEST_PAGE)
		change_page(start, false);
}

void code_pages_clear(void)
{
	if (additions)
		memset(entries, 0, sizeof(entries));
	additions = 0;
}
