#include "recorder/agent/patches/patcher.h"

#include <errno.h>
#include <sys/mman.h>

#include "common/macros.h"
#include "common/old_headers.h"

enum {
	FETCH_SIZE = 16
}; /* processors fetch instructions in aligned blocks of at least this size */

static uint64_t distance(uint64_t one, uint64_t other)
{
	return one > other ? one - other : other - one;
}

/*
 * The kernel takes the address as a hint only, so nothing is ever replaced. The search first goes
 * down from the code, since the heap grows upwards from the end of a program. But threads' stacks
 * may have filled all that is within reach below the libraries.
 */
enum obstacle patch_area_init(struct patch_area *area, const struct loaded_module *module,
			      size_t capacity)
{
	uint64_t start = UINT64_MAX;
	uint64_t end = 0;
	for (size_t index = 0; index < module->file.segment_count; index++) {
		const Elf64_Phdr *segment = &module->file.segments[index];
		if (segment->p_type == PT_LOAD)
			start = MIN(start, module->bias + segment->p_vaddr);
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			end = MAX(end, module->bias + segment->p_vaddr + segment->p_memsz);
	}
	size_t size = roundup(capacity * sizeof(struct patch), page_size());
	for (int upwards = 0; upwards < 2; upwards++) {
		for (uint64_t gap = size; gap < JUMP_REACH && (upwards || gap < start);
		     gap += roundup(gap / 4, page_size())) {
			long place = SYSTEM_CALL(
				mmap, (upwards ? end + gap : start - gap) & -page_size(), size,
				PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
			if (place < 0)
				return OBSTACLE_PATCH_NO_ROOM;
			if (MAX(distance(place + size, start), distance(place, end)) < JUMP_REACH) {
				*area = (struct patch_area){ (struct patch *)place, 0, size };
				return OBSTACLE_NONE;
			}
			SYSTEM_CALL(munmap, place, size);
		}
	}
	return OBSTACLE_PATCH_NO_ROOM;
}

static enum obstacle protect(uintptr_t address, size_t size, int protection)
{
	uintptr_t page = address & -page_size();
	long result = SYSTEM_CALL(mprotect, page, address + size - page, protection);
	return result == 0	   ? OBSTACLE_NONE
	       : result == -ENOMEM ? OBSTACLE_PATCH_NO_ROOM
				   : OBSTACLE_PATCH_REFUSED;
}

enum obstacle patch_area_seal(const struct patch_area *area)
{
	thunk_publish_code((uintptr_t)area->patches, area->count * sizeof(struct patch));
	return protect((uintptr_t)area->patches, area->size, PROT_READ | PROT_EXEC);
}

void patch_area_deinit(struct patch_area *area)
{
	if (area->patches)
		SYSTEM_CALL(munmap, area->patches, area->size);
	*area = (struct patch_area){ 0 };
}

struct patch *patch_area_add(struct patch_area *area, struct site site)
{
	struct patch *patch = &area->patches[area->count++];
	patch->site = site;
	patch->site.original = site.entry;
	thunk_make_stub(patch->stub, &patch->site, 0);
	return patch;
}

struct patch *patch_area_find(const struct patch_area *area, uintptr_t entry)
{
	for (size_t index = 0; index < area->count; index++) {
		if (area->patches[index].site.entry == entry)
			return &area->patches[index];
	}
	return NULL;
}

enum obstacle patch_take_entry(struct patch *patch, const struct loaded_module *module,
			       struct displaced displaced)
{
	struct code_bytes code = module_file_code(&module->file, patch->site.entry - module->bias);
	code.address = patch->site.entry;
	/* The survey has judged the file, so it does not hold for code that someone has changed. */
	size_t size = displaced.offset + MAX(displaced.size, JUMP_SIZE);
	if (memcmp(code.bytes, (const void *)code.address, size) != 0)
		return OBSTACLE_PATCH_CHANGED;
	if (!relocator_move(code, displaced, (uintptr_t)patch->moved.bytes, &patch->moved))
		return OBSTACLE_PATCH_NO_ROOM;
	thunk_make_stub(patch->stub, &patch->site, patch->moved.undoing);
	patch->displaced = displaced;
	patch->site.original = (uintptr_t)patch->moved.bytes;
	return OBSTACLE_NONE;
}

static bool is_in_one_fetch(uintptr_t address, size_t size)
{
	return address % FETCH_SIZE + size <= FETCH_SIZE;
}

bool patch_is_atomic(uintptr_t entry, struct displaced displaced)
{
	return displaced.count == 1 && is_in_one_fetch(entry + displaced.offset, JUMP_SIZE);
}

/* Writes up to a word, with a single store if it lies within one fetch, and an aligned one if it
 * can. */
static void store(uintptr_t address, const void *bytes, size_t size)
{
	if (!is_in_one_fetch(address, size)) {
		memcpy((void *)address, bytes, size);
		return;
	}
	typedef uint64_t __attribute__((aligned(1), may_alias)) any_word;
	uintptr_t last_word = (address | (FETCH_SIZE - 1)) + 1 - sizeof(uint64_t);
	uintptr_t aligned = address & -sizeof(uint64_t);
	volatile any_word *place = (any_word *)(address + size <= aligned + sizeof(uint64_t)
							? aligned
							: MIN(address, last_word));
	uint64_t word = *place;
	memcpy((char *)&word + (address - (uintptr_t)place), bytes, size);
	*place = word;
}

/* A property is a type, a size and a value, which follow the note's header of 16 bytes. */
static int find_code_guard(const struct loaded_module *module)
{
	int guard = 0;
	for (size_t index = 0; module->may_be_guarded && index < module->file.segment_count;
	     index++) {
		const Elf64_Phdr *note = &module->file.segments[index];
		const uint32_t *words = (const uint32_t *)(module->bias + note->p_vaddr);
		for (size_t at = 4; note->p_type == PT_GNU_PROPERTY && at + 3 <= note->p_memsz / 4;
		     at += 2 + roundup((size_t)words[at + 1], 8) / 4)
			guard |= thunk_code_guard(words[at], words[at + 2]);
	}
	return guard;
}

/* As for the loader, a processor that cannot guard pages makes the kernel refuse the flag. */
static enum obstacle protect_and_guard(uintptr_t address, size_t size, int protection, int guard)
{
	return guard && !protect(address, size, protection | guard)
		       ? OBSTACLE_NONE
		       : protect(address, size, protection);
}

/* The pages keep their other permissions meanwhile, since other threads may be using them. */
static enum obstacle overwrite(const struct loaded_module *module, uintptr_t address,
			       const void *bytes, size_t size)
{
	const Elf64_Phdr *segment =
		module_file_segment(&module->file, PT_LOAD, address - module->bias);
	if (!segment)
		return OBSTACLE_PATCH_UNREADABLE;
	int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
			 (segment->p_flags & PF_X ? PROT_EXEC : 0);
	int guard = protection & PROT_EXEC ? find_code_guard(module) : 0;
	enum obstacle obstacle = protect_and_guard(address, size, protection | PROT_WRITE, guard);
	if (obstacle)
		return obstacle;
	store(address, bytes, size);
	thunk_publish_code(address, size);
	protect_and_guard(address, size, protection, guard);
	return OBSTACLE_NONE;
}

enum obstacle patch_apply(const struct patch *patch, const struct loaded_module *module)
{
	uintptr_t place = patch->site.entry + patch->displaced.offset;
	uint8_t jump[JUMP_SIZE];
	if (!relocator_make_jump(place, (uintptr_t)patch->stub, jump))
		return OBSTACLE_PATCH_NO_ROOM;
	return overwrite(module, place, jump, sizeof(jump));
}

enum obstacle patch_redirect_symbol(const struct patch *patch, const struct loaded_module *module,
				    uint64_t symbol)
{
	const Elf64_Sym *loaded = (const Elf64_Sym *)(module->bias + symbol);
	if (module->bias + loaded->st_value != patch->site.entry)
		return OBSTACLE_PATCH_CHANGED;
	/* The loader adds the bias to this, which wraps around if the stub lies below the module.
	 */
	uint64_t value = (uintptr_t)patch->stub - module->bias;
	return overwrite(module, (uintptr_t)&loaded->st_value, &value, sizeof(value));
}
