#include "recorder/agent/engine/shortcuts.h"

#include "recorder/agent/engine/walk.h"

/* Taking few offers lets the frequent stacks in, and spares a program whose stacks all differ. */
enum { OFFERS_FOR_ONE_TAKEN = 13 };

void shortcuts_clear(struct shortcuts *shortcuts)
{
	memset(shortcuts->sets, 0, sizeof(shortcuts->sets));
}

static bool add_word(struct shortcut *shortcut, uint64_t sp, const uint64_t *place)
{
	size_t distance = place - (const uint64_t *)sp;
	if (shortcut->count == SHORTCUT_WORDS || distance > UINT16_MAX)
		return false;
	shortcut->places[shortcut->count] = distance;
	shortcut->words[shortcut->count++] = *place;
	return true;
}

void shortcuts_offer(struct shortcuts *shortcuts, const struct walked_frame *path, uint32_t depth)
{
	if (++shortcuts->offers % OFFERS_FOR_ONE_TAKEN || depth > SHORTCUT_WORDS)
		return;
	const struct walked_frame *start = &path[depth - 1];
	size_t number = shortcut_set_of(start->ip, start->sp);
	size_t way = shortcuts->offers % SHORTCUT_WAYS;
	struct shortcut *shortcut = &shortcuts->entries[number][way];
	shortcut->hash = start->hash;
	shortcut->fp = start->fp;
	shortcut->needs_fp = start->needs_fp;
	shortcut->count = 0;

	bool fits = true;
	for (const struct walked_frame *frame = start; fits && frame > path; frame--) {
		fits = add_word(shortcut, start->sp, place_of_return(frame)) &&
		       (frame->guard == place_of_return(frame) ||
			add_word(shortcut, start->sp, frame->guard));
	}
	/* The last step is filled up with the first word. */
	while (fits && shortcut->count % SHORTCUT_STEP)
		fits = add_word(shortcut, start->sp,
				(const uint64_t *)start->sp + shortcut->places[0]);
	/* No stack pointer is 0, so that marks the entry as empty. */
	shortcuts->sets[number].starts[way].ip = start->ip;
	shortcuts->sets[number].starts[way].sp = fits ? start->sp : 0;
}
