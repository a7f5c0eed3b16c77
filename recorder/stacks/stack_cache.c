#include "recorder/stacks/stack_cache.h"

static void forget_names(struct stack_cache *cache)
{
	map_deinit(&cache->frames);
	map_deinit(&cache->stacks);
}

struct error *stack_cache_get(struct process *process, struct stack_cache **cache)
{
	if (!process->stacks)
		TRY_ALLOCATE(process->stacks, 1);
	*cache = process->stacks;
	if ((*cache)->valid_from != process->space.replaced_at) {
		forget_names(*cache);
		(*cache)->valid_from = process->space.replaced_at;
	}
	return NULL;
}

struct error *stack_cache_mark_rows(struct stack_cache *cache, struct catalog_marks *marks)
{
	if (!cache)
		return NULL;
	forget_names(cache);
	python_process_mark_rows(&cache->python, marks);
	return cache->jit ? jit_frames_mark_rows(cache->jit, marks) : NULL;
}

void stack_cache_destroy(struct stack_cache *cache)
{
	if (!cache)
		return;
	forget_names(cache);
	jit_frames_destroy(cache->jit);
	patch_frames_deinit(&cache->patches);
	kernel_rules_deinit(&cache->rules);
	python_process_deinit(&cache->python);
	free(cache);
}
