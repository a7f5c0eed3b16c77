#include "recorder/sources/scan/recorded.h"

#include "common/heap_call.h"
#include "recorder/agent/protocol.h"

/* So many frames tell a wrapper's callers apart, and still fold the nodes of one container. */
enum { FRAMES_OF_CALL = 3 };

struct listing {
	struct subject *subject;
	const struct checkpointer *live;
	const struct catalog *catalog;
	const struct live_owner *owner;
	bool lacks_calls;
	struct intern_table calls;
};

static void listing_deinit(struct listing *listing)
{
	intern_table_deinit(&listing->calls);
}

static struct error *note_call(struct listing *listing, uint32_t stack)
{
	uint32_t frames[FRAMES_OF_CALL] = { 0 };
	uint32_t *call = &listing->subject->calls.items[stack];
	for (size_t depth = 0; depth < FRAMES_OF_CALL && stack > STACK_CUT; depth++) {
		frames[depth] = catalog_stack(listing->catalog, stack)->frame;
		stack = catalog_stack(listing->catalog, stack)->parent;
	}
	TRY(intern_table_add(&listing->calls, frames, call));
	++*call;
	return NULL;
}

static struct error *list_block(void *context, const struct range *range)
{
	struct listing *listing = context;
	const struct block *block = &range->block;
	struct recorded_block listed = {
		{ block->address, block->address + block->size },
		checkpointer_stack(listing->live, block),
		listing->lacks_calls ||
			live_is_doubtful(&listing->live->spaces[SPACE_HEAP], listing->owner, block),
		checkpointer_call(listing->live, block) == BY_NEW,
	};
	if (!listing->subject->calls.items[listed.stack])
		TRY(note_call(listing, listed.stack));
	return VECTOR_PUSH(&listing->subject->recorded, listed);
}

/* An allocator that is a library of its own may map its tables in a constructor, outside a call. */
static bool is_by_allocator(const struct listing *listing, uint32_t stack)
{
	const struct catalog *catalog = listing->catalog;
	uint32_t mapper = catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->module;
	VECTOR_FOR_EACH(module, &listing->subject->modules.list) {
		if (module->binary->module == mapper)
			return module->role == ROLE_ALLOCATOR &&
			       elf_file_soname(module->binary->elf)[0] &&
			       !elf_file_header(module->binary->elf)->e_entry;
	}
	return false;
}

static struct error *list_mapping(void *context, const struct range *range)
{
	struct listing *listing = context;
	const struct block *block = &range->block;
	if (is_by_allocator(listing, checkpointer_stack(listing->live, block)))
		return NULL;
	return VECTOR_PUSH(&listing->subject->own_mappings,
			   (struct span){ block->address, block->address + block->size });
}

/* A realloc to no bytes stays open until its thread's next call, so the thread has to be busy. */
static bool has_open_realloc(const struct subject *subject, const struct checkpointer *live,
			     uint32_t image)
{
	MAP_FOR_EACH(entry, &live->open_reallocs) {
		const struct thread *caller =
			catalog_thread(live->spaces[SPACE_HEAP].catalog, entry->key);
		VECTOR_FOR_EACH(thread, &subject->threads) {
			if (caller->image == image && thread->may_be_in_call &&
			    (caller->tid == thread->tid || caller->tid >= FIRST_MADE_UP_TID))
				return true;
		}
	}
	return false;
}

struct error *recorded_list(struct subject *subject, const struct checkpointer *live,
			    uint32_t image, bool lacks_calls, bool *has_loss)
{
	const struct live_space *heap = &live->spaces[SPACE_HEAP];
	struct listing listing CLEANUP(listing_deinit) = { subject, live, heap->catalog,
							   live_owner_of(heap, image),
							   .lacks_calls = lacks_calls };
	intern_table_init(&listing.calls, FRAMES_OF_CALL * sizeof(uint32_t),
			  FRAMES_OF_CALL * sizeof(uint32_t));
	*has_loss = lacks_calls || heap->doubtful_before ||
		    (listing.owner && listing.owner->doubtful_before);
	subject->is_complete = !*has_loss && !live->sample_interval &&
			       catalog_image(heap->catalog, image)->origin == IMAGE_EXEC;
	subject->is_in_realloc |= has_open_realloc(subject, live, image);
	if (!listing.owner)
		return NULL;
	TRY(VECTOR_EXTEND(&subject->calls, catalog_count(heap->catalog, TABLE_STACKS)));
	TRY(VECTOR_RESERVE(&subject->recorded, listing.owner->blocks.count));
	TRY(live_visit(listing.owner, list_block, &listing));
	const struct live_owner *mapper = live_owner_of(&live->spaces[SPACE_MMAP], image);
	return mapper ? live_visit(mapper, list_mapping, &listing) : NULL;
}
