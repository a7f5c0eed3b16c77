#include "recorder/agent/patches/guess_steps.h"

enum { MOST_INSTRUCTIONS = 20000 };

bool guess_decode(struct unwind_module *module, uint64_t address, struct instruction *instruction)
{
	struct cursor code = unwind_module_code(module, address);
	return instruction_decode((struct code_bytes){ code.at, cursor_left(&code), address }, 0,
				  instruction);
}

static bool is_new_target(struct guess_workspace *workspace, uint64_t address)
{
	for (size_t index = 0; index < workspace->target_count; index++) {
		if (workspace->targets[index] == (uint32_t)address)
			return false;
	}
	if (workspace->target_count == GUESS_TARGETS)
		return false;
	workspace->targets[workspace->target_count++] = address;
	return true;
}

static enum progress advance(struct unwind_module *module, struct guess_workspace *workspace)
{
	struct guessed_path *path = &workspace->path;
	uint64_t address = path->address;
	struct instruction instruction;
	if (!guess_decode(module, address, &instruction))
		return PATH_FAILS;
	enum progress progress = guess_follow(module, address, &instruction, path);
	if (progress != PATH_GOES_ON)
		return progress;
	bool follows_call = path->follows_call;
	path->follows_call = false;
	path->address += instruction.length;
	switch (instruction.flow) {
	case FLOW_RETURN:
		return PATH_RETURNS;
	case FLOW_CALL:
	case FLOW_INDIRECT_CALL:
		if (path->sp.origin != path->sp_at_call.origin ||
		    path->sp.offset > path->sp_at_call.offset)
			path->sp_at_call = path->sp;
		path->follows_call = true;
		return PATH_GOES_ON;
	case FLOW_LANDING:
		return follows_call ? PATH_FAILS : PATH_GOES_ON;
	case FLOW_JUMP:
		path->address = instruction.target;
		return is_new_target(workspace, path->address) ? PATH_GOES_ON : PATH_FAILS;
	case FLOW_BRANCH:
	case FLOW_ODD_BRANCH:
		if (workspace->waiting_count < GUESS_PATHS &&
		    is_new_target(workspace, instruction.target)) {
			workspace->waiting[workspace->waiting_count] = *path;
			workspace->waiting[workspace->waiting_count++].address = instruction.target;
		}
		return PATH_GOES_ON;
	default:
		return PATH_GOES_ON;
	}
}

struct unwind_rule guess_rule(struct unwind_module *module, uint64_t address,
			      struct guess_workspace *workspace)
{
	struct guessed_path *path = &workspace->path;
	*path = (struct guessed_path){ address, { VALUE_FROM_SP, 0 }, .fp = { VALUE_FROM_FP, 0 } };
	workspace->waiting_count = workspace->target_count = 0;
	if (guess_is_end_of_call(module, address)) {
		path->address++;
		path->sp_at_call = path->sp;
		path->follows_call = true;
	} else if (guess_is_end_of_system_call(module, address)) {
		path->address++;
	}

	struct unwind_rule rule = rule_by_guess();
	for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
		enum progress progress = advance(module, workspace);
		if (progress == PATH_GOES_ON)
			continue;
		if (progress == PATH_RETURNS && guess_conclude(path, &rule))
			return rule;
		if (!workspace->waiting_count)
			break;
		*path = workspace->waiting[--workspace->waiting_count];
	}
	return guess_is_in_musl_start(module, address + 1)
		       ? (struct unwind_rule){ .kind = UNWIND_OUTERMOST }
		       : rule;
}
