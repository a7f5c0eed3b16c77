#include "recorder/sources/counters/kernel_code.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/spelling.h"
#include "common/units.h"

struct error *kernel_function_find(struct kernel_symbols *symbols, const char *name,
				   unsigned *definitions)
{
	if (!symbols->owners.count)
		TRY(kernel_symbols_init(symbols, KALLSYMS, KERNEL_MODULES));
	*definitions = 0;
	VECTOR_FOR_EACH(symbol, &symbols->symbols)
		*definitions += strcmp(kernel_symbols_name(symbols, symbol->name), name) == 0;
	if (*definitions || !symbols->symbols.count)
		return NULL;

	struct spelling spelling = { .typed = name };
	VECTOR_FOR_EACH(symbol, &symbols->symbols)
		spelling_offer(&spelling, kernel_symbols_name(symbols, symbol->name));
	return spelling.best ? error_create("the kernel has no such function; did you mean %s?",
					    spelling.best)
			     : error_create("the kernel has no such function, or has inlined it; "
					    "/proc/kallsyms lists them");
}

/* The kernel keeps only 15 bytes of a program's name. Returns whether BTF gave all of it. */
static bool describe(int descriptor, struct loaded_program *program)
{
	struct bpf_func_info function = { 0 };
	struct bpf_prog_info facts = { .nr_func_info = 1,
				       .func_info_rec_size = sizeof(function),
				       .func_info = (uintptr_t)&function };
	uint32_t size = sizeof(facts);
	bool known = bpf_obj_get_info_by_fd(descriptor, &facts, &size) == 0;
	struct btf *btf = known && facts.btf_id && facts.nr_func_info
				  ? btf__load_from_kernel_by_id(facts.btf_id)
				  : NULL;
	const struct btf_type *type = btf ? btf__type_by_id(btf, function.type_id) : NULL;
	snprintf(program->name, sizeof(program->name), "%s",
		 type ? btf__name_by_offset(btf, type->name_off) : facts.name);
	btf__free(btf);
	return type;
}

static struct error *cannot_look(void)
{
	return errno == EPERM ? error_create("finding BPF programs takes root or CAP_SYS_ADMIN")
			      : error_from_errno(errno, "cannot list the BPF programs");
}

static bool has_name(const struct loaded_program *program, const char *name)
{
	size_t kept = BPF_OBJ_NAME_LEN - 1;
	return strlen(name) == kept || strlen(program->name) == kept
		       ? strncmp(program->name, name, kept) == 0
		       : strcmp(program->name, name) == 0;
}

static struct error *find_id(const char *name, uint64_t *found)
{
	struct loaded_program program;
	struct loaded_program nearest;
	struct spelling spelling = { .typed = name };
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
		int descriptor AUTO_CLOSE = bpf_prog_get_fd_by_id(id);
		if (descriptor < 0)
			continue;
		describe(descriptor, &program);
		if (has_name(&program, name) && *found)
			return error_create("programs %u and %u both have that name; give an id",
					    (uint32_t)*found, id);
		if (has_name(&program, name))
			*found = id;
		spelling_offer(&spelling, program.name);
		if (spelling.best == program.name) {
			nearest = program;
			spelling.best = nearest.name;
		}
	}
	if (errno != ENOENT)
		return cannot_look();
	if (*found)
		return NULL;
	return spelling.best
		       ? error_create("no such program is loaded; did you mean %s?", spelling.best)
		       : error_create("no such program is loaded; bpftool prog lists them");
}

struct error *loaded_program_find(const char *id_or_name, struct loaded_program *program)
{
	uint64_t id = 0;
	TRY(isdigit((unsigned char)id_or_name[0]) ? parse_count(id_or_name, 1, UINT32_MAX, &id)
						  : find_id(id_or_name, &id));
	int descriptor AUTO_CLOSE = bpf_prog_get_fd_by_id(id);
	if (descriptor < 0)
		return errno == ENOENT
			       ? error_create("no such program is loaded; bpftool prog lists them")
			       : cannot_look();
	if (!describe(descriptor, program))
		return error_create("the program has no BTF; compile it with -g");
	program->descriptor = take_descriptor(&descriptor);
	return NULL;
}
