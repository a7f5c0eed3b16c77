#include "recorder/agent/engine/python_path.h"

static uint16_t *hint_for(struct python_path *path, const uint8_t *address)
{
	return &path->hints[(uintptr_t)address * 0x9e3779b97f4a7c15 >> 56];
}

/*
 * Going outwards from `index`, one more than the index of the first frame that has changed, or 0.
 * A frame is read only once its callee is known to lead to it, since others may be gone.
 */
static uint32_t find_change(const struct python_path *path, const struct python_layout *layout,
			    uint32_t index)
{
	size_t code = layout->frame_code;
	size_t instruction = layout->frame_instruction;
	size_t previous = layout->frame_previous;
	for (const struct python_path_frame *frame = path->frames + index;; frame--) {
		const uint8_t *at = frame->address;
		bool is_outermost = frame == path->frames;
		if ((PYTHON_FIELD(uint64_t, at, code) ^ frame->code) |
		    (PYTHON_FIELD(uint64_t, at, instruction) ^ frame->instruction) |
		    (PYTHON_FIELD(uint64_t, at, previous) ^
		     (is_outermost ? 0 : (uintptr_t)frame[-1].address)))
			return frame - path->frames + 1;
		if (is_outermost)
			return 0;
	}
}

uint64_t python_path_follow(struct python_path *path, const struct python_layout *layout,
			    uint64_t frame)
{
	struct python_walk walk = { .next_frame = frame };
	uint32_t candidates = path->depth;
	uint32_t kept = 0;
	uint32_t fresh = 0;
	while (walk.next_frame && fresh < PYTHON_MAX_FRAMES) {
		const uint8_t *at = (const uint8_t *)walk.next_frame;
		uint32_t index = *hint_for(path, at);
		if (index < candidates && path->frames[index].address == at &&
		    index + fresh < PYTHON_MAX_FRAMES) {
			uint32_t change = find_change(path, layout, index);
			if (!change) {
				kept = index + 1;
				break;
			}
			candidates = change - 1;
		}
		python_step(layout, &walk, python_view_directly, NULL);
		path->fresh[fresh++] = (struct python_path_frame){
			at, PYTHON_FIELD(uint64_t, at, layout->frame_code),
			PYTHON_FIELD(uint64_t, at, layout->frame_instruction), walk.word
		};
	}

	uint64_t hash = kept ? path->frames[kept - 1].hash : 0;
	for (path->depth = kept; fresh--; path->depth++) {
		struct python_path_frame *added = &path->frames[path->depth];
		*added = path->fresh[fresh];
		added->hash = hash = python_mix(hash + 1, added->hash);
		*hint_for(path, added->address) = path->depth;
	}
	return hash;
}
