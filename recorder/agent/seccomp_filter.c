#include "recorder/agent/seccomp_filter.h"

#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>

#include "recorder/agent/machine.h"

static bool load_word(const struct planned_call *call, uint32_t offset, uint32_t *word)
{
	uint32_t in_arguments = offset - (uint32_t)offsetof(struct seccomp_data, args);
	if (offset == offsetof(struct seccomp_data, nr))
		*word = call->number;
	else if (offset == offsetof(struct seccomp_data, arch))
		*word = MACHINE_AUDIT_ARCH;
	else if (in_arguments < sizeof(call->arguments) && offset % sizeof(*word) == 0 &&
		 call->known_arguments >> in_arguments / sizeof(*call->arguments) & 1)
		memcpy(word, (const char *)call->arguments + in_arguments, sizeof(*word));
	else
		return false;
	return true;
}

bool seccomp_filter_allows(const struct sock_fprog *filter, const struct planned_call *call)
{
	uint32_t value = 0;
	for (uint64_t at = 0; at < filter->len; at++) {
		struct sock_filter step = filter->filter[at];
		switch (step.code) {
		case BPF_LD | BPF_W | BPF_ABS:
			if (!load_word(call, step.k, &value))
				return false;
			break;
		case BPF_ALU | BPF_AND | BPF_K:
			value &= step.k;
			break;
		case BPF_JMP | BPF_JA:
			at += step.k;
			break;
		case BPF_JMP | BPF_JEQ | BPF_K:
			at += value == step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JGT | BPF_K:
			at += value > step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JGE | BPF_K:
			at += value >= step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JSET | BPF_K:
			at += value & step.k ? step.jt : step.jf;
			break;
		case BPF_RET | BPF_K:
			return (step.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ALLOW;
		default:
			return false;
		}
	}
	return false;
}
