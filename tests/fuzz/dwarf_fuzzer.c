/*
 * The DWARF of a program, of its dwz file and of its split units can be anything. The input is a
 * list of sections, each after MARK and its name with a NUL, so that one can grow without harm to
 * the others. dwarf_seeds.py writes such lists.
 *
 * The linker puts the three functions below in place of those that read ELF files. So no file that
 * the input names is opened, and each section is a block of its own for the sanitizers.
 */
#include "analyzer/symbols/dwarf/lookup.h"
#include "format/catalog.h"
#include "tests/fuzz/fuzzer.h"

#define MARK "\n@@"
#define DWZ_PREFIX "dwz"

enum { CODE_START = 0x1000, CODE_SIZE = 0x1000, QUERY_COUNT = 200, QUERY_STEP = 5 };

static struct cursor input;

struct error *open_fake(const char *root, const char *path,
			struct debug_file **file) __asm__("__wrap_debug_file_open");
struct error *find_section(struct debug_file *file, const char *name,
			   struct cursor *contents) __asm__("__wrap_debug_file_section");
struct address_range find_code(const struct debug_file *file) __asm__("__wrap_debug_file_code");

#ifdef WITH_LIBFUZZER
/* libdwarf leaks on some of its paths for errors. The kept cases are held to leaking nothing. */
const char *known_leaks(void) __asm__("__lsan_default_suppressions");
const char *known_leaks(void)
{
	return "leak:libdwarf.so";
}
#endif

struct error *open_fake(const char *root UNUSED, const char *path, struct debug_file **file)
{
	TRY_ALLOCATE(*file, 1);
	(*file)->path = strdup(path);
	(*file)->real_path = strdup(path);
	return NULL;
}

struct error *find_section(struct debug_file *file, const char *name, struct cursor *contents)
{
	char head[64];
	size_t head_size = 1 + snprintf(head, sizeof(head), MARK "%s%s",
					strcmp(file->path, DWZ_PREFIX) ? "" : DWZ_PREFIX, name);
	*contents = (struct cursor){ 0 };
	const uint8_t *start = memmem(input.at, cursor_left(&input), head, head_size);
	if (!start)
		return NULL;
	start += head_size;
	size_t size = input.end - start;
	size = (const uint8_t *)(memmem(start, size, MARK, strlen(MARK)) ?: input.end) - start;
	void *copy = malloc(size ?: 1);
	REQUIRE(copy);
	*contents = cursor_over(memcpy(copy, start, size), size);
	return VECTOR_PUSH(&file->expanded, copy);
}

struct address_range find_code(const struct debug_file *file UNUSED)
{
	return (struct address_range){ CODE_START, CODE_START + CODE_SIZE };
}

static struct error *check_answer(void *context, uint32_t tag, const struct source_place *places,
				  size_t count)
{
	bool *answered = context;
	REQUIRE(tag < QUERY_COUNT && !answered[tag] && count && count <= INLINE_MAX_DEPTH);
	answered[tag] = true;
	for (const struct source_place *place = places; place < places + count; place++)
		REQUIRE(strlen(place->function ?: "") < cursor_left(&input) &&
			strlen(place->file ?: "") < 3 * cursor_left(&input));
	return NULL;
}

static void check_trouble(void *context UNUSED, const char *message)
{
	REQUIRE(*message);
}

static struct error *go_on(void *context UNUSED)
{
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input = cursor_over(data, size);
	struct debug_file *program AUTO(debug_file_destroy) = NULL;
	struct debug_file *dwz AUTO(debug_file_destroy) = NULL;
	REQUIRE(!open_fake(NULL, "app", &program) && !open_fake(NULL, DWZ_PREFIX, &dwz));
	struct module_files files = {
		.module.path = "app",
		.dwarf = program,
		.dwz = memmem(data, size, MARK DWZ_PREFIX, strlen(MARK DWZ_PREFIX)) ? dwz : NULL
	};

	struct query queries[QUERY_COUNT];
	for (uint32_t tag = 0; tag < QUERY_COUNT; tag++)
		queries[tag] =
			(struct query){ .address = CODE_START + tag * QUERY_STEP, .tag = tag };
	bool answered[QUERY_COUNT] = { 0 };
	struct dwarf_listener listener = { check_answer, check_trouble, go_on, answered };
	error_destroy(dwarf_lookup(&(struct search){ 0 }, &files, queries, QUERY_COUNT, &listener));
	return 0;
}
