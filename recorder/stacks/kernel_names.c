#include "recorder/stacks/kernel_names.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <string.h>

#include "common/cursor.h"
#include "common/hash.h"
#include "common/hexadecimal.h"
#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"

/* Reading the symbols takes some 60 ms, so a machine that keeps loading code must not force it. */
#define MIN_READ_INTERVAL SECOND

enum { BUILD_ID_TEXT_SIZE = 2 * 64 + 1, MAX_TRAMPOLINE_SIZE = 4096 };

void kernel_names_forget_rows(struct kernel_names *names)
{
	map_deinit(&names->frames);
	map_deinit(&names->modules);
}

void kernel_names_deinit(struct kernel_names *names)
{
	kernel_symbols_deinit(&names->symbols);
	kernel_names_forget_rows(names);
	map_deinit(&names->program_at);
	vector_deinit(&names->programs);
}

/* These change when a BPF program, or a module, is loaded or unloaded. */
static uint64_t fingerprint_programs(void)
{
	uint64_t fingerprint = 0;
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
		fingerprint += hash_bytes(&id, sizeof(id));
	return fingerprint;
}

static uint64_t fingerprint_modules(void)
{
	uint64_t fingerprint = 0;
	FILE *file AUTO_FCLOSE = fopen(KERNEL_MODULES, "re");
	for (char line[4096]; file && fgets(line, sizeof(line), file);) {
		const char *address = strstr(line, " 0x") ?: "";
		fingerprint +=
			hash_bytes(line, strcspn(line, " ")) ^ hash_bytes(address, strlen(address));
	}
	return fingerprint;
}

/*
 * The sizes of BPF programs are asked for, since JIT-compiled socket and seccomp filters lie
 * between them and have no symbols that would mark where a program ends.
 */
static struct error *read_programs(struct kernel_names *names, uint64_t *fingerprint)
{
	enum { MAX_FUNCTIONS = 256 };

	/* A program's load time is on CLOCK_BOOTTIME, which runs on during a suspend. */
	uint64_t suspended = clock_read(CLOCK_BOOTTIME);
	suspended -= MIN(suspended, clock_now());
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
		*fingerprint += hash_bytes(&id, sizeof(id));
		uint64_t starts[MAX_FUNCTIONS] = { 0 };
		uint32_t sizes[MAX_FUNCTIONS] = { 0 };
		struct bpf_prog_info info = {
			.nr_jited_ksyms = MAX_FUNCTIONS,
			.jited_ksyms = (uintptr_t)starts,
			.nr_jited_func_lens = MAX_FUNCTIONS,
			.jited_func_lens = (uintptr_t)sizes,
		};
		uint32_t size = sizeof(info);
		int program AUTO_CLOSE = bpf_prog_get_fd_by_id(id);
		if (program < 0 || bpf_obj_get_info_by_fd(program, &info, &size) != 0)
			continue;
		for (size_t index = 0; index < MIN(info.nr_jited_ksyms, MAX_FUNCTIONS); index++) {
			uint64_t loaded_at = info.load_time - MIN(info.load_time, suspended);
			TRY(VECTOR_PUSH(&names->programs,
					(struct program_code){ id, sizes[index], loaded_at }));
			TRY(map_set(&names->program_at, starts[index], names->programs.count - 1));
		}
	}
	return NULL;
}

static bool is_still_loaded(const struct program_code *code)
{
	uint32_t next;
	return bpf_prog_get_next_id(code->id - 1, &next) == 0 && next == code->id;
}

static bool modules_are_unchanged(struct kernel_names *names, uint64_t time)
{
	uint64_t now = clock_now();
	if (time > names->modules_checked_at && fingerprint_modules() == names->modules_fingerprint)
		names->modules_checked_at = now;
	return time <= names->modules_checked_at;
}

/* Other code may have been at the address before the symbols were read, or since. */
static bool find_place(struct kernel_names *names, uint64_t address, uint64_t time,
		       struct kernel_place *place)
{
	bool current = time <= names->checked_at;
	if (!kernel_symbols_find(&names->symbols, address, place))
		return false;
	/* The code that ftrace and kprobes generate is listed under modules that do not exist. */
	if (place->kind != MODULE_BPF)
		return current || (!starts_with(place->module, "__builtin__") &&
				   modules_are_unchanged(names, time));
	const struct map_entry *entry = map_find(&names->program_at, address - place->offset);
	if (!entry)
		return current && !starts_with(place->function, "bpf_prog_") &&
		       place->offset < MAX_TRAMPOLINE_SIZE;
	const struct program_code *code = &names->programs.items[entry->value];
	return place->offset < code->size && code->loaded_at <= time &&
	       (current || is_still_loaded(code));
}

struct error *kernel_names_update(struct kernel_names *names, uint64_t time)
{
	if (time <= names->checked_at)
		return NULL;
	uint64_t now = clock_now();
	uint64_t programs = fingerprint_programs();
	uint64_t modules = fingerprint_modules();
	if (!names->read_at || programs != names->programs_fingerprint ||
	    modules != names->modules_fingerprint) {
		if (names->read_at && now < names->read_at + MIN_READ_INTERVAL)
			return NULL;
		kernel_names_deinit(names);
		TRY(kernel_symbols_init(&names->symbols, KALLSYMS, KERNEL_MODULES));
		uint64_t programs_read = 0;
		TRY(read_programs(names, &programs_read));
		names->read_at = now;
		/* A program that came meanwhile may go again, and leave all as it was before. */
		names->programs_fingerprint = programs_read == programs ? programs : ~programs;
		names->modules_fingerprint = modules;
	}
	names->checked_at = now;
	return NULL;
}

/* The file holds ELF notes. */
static void read_build_id(const char *path, char text[BUILD_ID_TEXT_SIZE])
{
	uint8_t bytes[4096];
	FILE *file AUTO_FCLOSE = fopen(path, "re");
	struct cursor notes = cursor_over(bytes, file ? fread(bytes, 1, sizeof(bytes), file) : 0);
	while (cursor_left(&notes) >= sizeof(Elf64_Nhdr)) {
		uint64_t name_size = cursor_unsigned(&notes, 4);
		uint64_t size = cursor_unsigned(&notes, 4);
		uint64_t type = cursor_unsigned(&notes, 4);
		struct cursor name = cursor_slice(&notes, roundup(name_size, 4));
		struct cursor contents = cursor_slice(&notes, roundup(size, 4));
		if (type != NT_GNU_BUILD_ID || strcmp(cursor_string(&name), ELF_NOTE_GNU) != 0)
			continue;
		put_hexadecimal(text, BUILD_ID_TEXT_SIZE, cursor_slice(&contents, size));
		return;
	}
}

static struct error *add_module(struct catalog *catalog, const struct kernel_place *place,
				uint32_t *id)
{
	char build_id[BUILD_ID_TEXT_SIZE] = "";
	struct path_text path =
		path_printf("/sys/module/%s/notes/.note.gnu.build-id", place->module);
	if (place->kind != MODULE_BPF)
		read_build_id(place->kind == MODULE_KERNEL ? "/sys/kernel/notes" : path.text,
			      build_id);

	struct module module = { .kind = place->kind };
	TRY(catalog_add_passing_string(catalog, place->module, &module.path));
	TRY(catalog_add_passing_string(catalog, build_id, &module.build_id));
	return catalog_add(catalog, TABLE_MODULES, &module, id);
}

static struct error *add_frame(struct kernel_names *names, struct catalog *catalog,
			       const struct kernel_place *place, uint32_t *id)
{
	/* A module's name lies at one address for as long as the symbols stay. */
	struct map_entry *module;
	TRY(map_insert(&names->modules, (uintptr_t)place->module, &module));
	struct frame frame = { place->module_address, place->offset, .module = module->value };
	if (!frame.module)
		TRY(add_module(catalog, place, &frame.module));
	module->value = frame.module;
	TRY(catalog_add_passing_string(catalog, place->function, &frame.name));
	return catalog_add(catalog, TABLE_FRAMES, &frame, id);
}

struct error *kernel_names_find(struct kernel_names *names, struct catalog *catalog,
				uint64_t address, uint64_t time, uint32_t *frame, bool *lasting)
{
	static const struct kernel_place unknown = { MODULE_KERNEL_MODULE, "[unnamed kernel code]",
						     .function = NULL };

	const struct map_entry *known = map_find(&names->frames, address);
	if (known) {
		*frame = known->value;
		return NULL;
	}

	/* Modules and BPF programs come and go, so only frames of the kernel proper are cached. */
	struct kernel_place place;
	bool fixed = kernel_symbols_find(&names->symbols, address, &place) &&
		     place.kind == MODULE_KERNEL;
	/* Events pile up while the symbols are read, so only code that they lack is worth that. */
	if (!fixed && !find_place(names, address, time, &place)) {
		TRY(kernel_names_update(names, time));
		if (!find_place(names, address, time, &place)) {
			*lasting &= time <= names->checked_at;
			place = unknown;
		}
	}
	TRY(add_frame(names, catalog, &place, frame));
	return fixed ? map_set(&names->frames, address, *frame) : NULL;
}
