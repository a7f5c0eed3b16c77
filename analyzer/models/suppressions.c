#include "analyzer/models/suppressions.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "common/hash.h"
#include "common/safe_text.h"
#include "common/starts_with.h"
#include "common/units.h"

#define FILE_MAX_SIZE (16 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum match { MATCH_UNTRIED, MATCH_NONE, MATCH_FOUND };
static_assert(MATCH_UNTRIED == 0, "the vector of matches grows with zeros");

static void patterns_deinit(struct suppressions *suppressions)
{
	VECTOR_FOR_EACH(suppression, &suppressions->list)
		free(suppression->pattern);
	vector_deinit(&suppressions->list);
	vector_deinit(&suppressions->matches);
	map_deinit(&suppressions->by_start);
}

void suppressions_deinit(struct suppressions *suppressions)
{
	patterns_deinit(suppressions);
	VECTOR_FOR_EACH(defaults, &suppressions->defaults) {
		if (*defaults)
			patterns_deinit(*defaults);
		free(*defaults);
	}
	vector_deinit(&suppressions->defaults);
	map_deinit(&suppressions->first_link);
	vector_deinit(&suppressions->links);
}

/*
 * Besides blanks, this drops the invisible characters that come along when text is pasted from a
 * page or files are joined. Left in a pattern, they would keep it from matching.
 */
static char *trim(char *text)
{
	static const char *const blanks[] = { " ",    "\t",	      "\f",
					      "\x1a", NO_BREAK_SPACE, BYTE_ORDER_MARK };
	char *end = text + strlen(text);
	for (size_t index = 0; index < ARRAY_LENGTH(blanks);) {
		size_t length = strlen(blanks[index]);
		bool fits = (size_t)(end - text) >= length;
		if (fits && starts_with(text, blanks[index])) {
			text += length;
			index = 0;
		} else if (fits && starts_with(end - length, blanks[index])) {
			end -= length;
			index = 0;
		} else {
			index++;
		}
	}
	*end = 0;
	return text;
}

static uint64_t hash_next(uint64_t hash, char byte)
{
	return hash_integer(hash ^ (uint8_t)byte);
}

/* A pattern that may match anywhere has the empty start, whose hash is the seed. */
static uint64_t hash_of_start(const char *pattern)
{
	uint64_t hash = hash_seed;
	size_t length = *pattern == '^' ? strcspn(pattern, "*$") : 0;
	for (size_t at = 1; at < length; at++)
		hash = hash_next(hash, pattern[at]);
	return hash;
}

struct error *suppressions_add(struct suppressions *suppressions, const char *text)
{
	char *pattern AUTO_FREE = strdup(text);
	TRY_MEMORY(pattern);
	struct map_entry *latest;
	TRY(map_insert(&suppressions->by_start, hash_of_start(pattern), &latest));
	TRY(VECTOR_PUSH(&suppressions->list,
			(struct suppression){ .pattern = TAKE(pattern), .next = latest->value }));
	latest->value = suppressions->list.count;
	return NULL;
}

static struct error *parse_line(struct suppressions *suppressions, char *line)
{
	/* A # within a word belongs to a name, as in {lambda()#1}. */
	line = trim(line);
	for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
		if (mark == line || mark[-1] == ' ' || mark[-1] == '\t') {
			*mark = 0;
			break;
		}
	}
	if (!*line)
		return NULL;

	char *colon = strchr(line, ':');
	char *kind AUTO_FREE = strndup(line, colon ? (size_t)(colon - line) : 0);
	TRY_MEMORY(kind);
	if (!colon || strcasecmp(trim(kind), "leak") != 0)
		return error_create("'%.60s' is not a suppression: write leak:PATTERN, or # before "
				    "a comment",
				    line);
	const char *pattern = trim(colon + 1);
	return *pattern ? suppressions_add(suppressions, pattern)
			: error_create("'leak:' needs a function, file or library after it");
}

/* Ends the first line of *text with a NUL, returns it, and moves *text on to the next one. */
static char *take_line(char **text)
{
	char *line = *text;
	char *end = line + strcspn(line, "\r\n");
	*text = end + (*end != 0) + starts_with(end, "\r\n");
	*end = 0;
	return line;
}

/* The first byte, which is of the byte-order mark, says which half of a unit comes first. */
static uint32_t utf16_unit(const uint8_t *bytes, size_t at)
{
	bool is_big_endian = bytes[0] == 0xfe;
	return bytes[at + !is_big_endian] << 8 | bytes[at + is_big_endian];
}

static struct error *convert_utf16(const uint8_t *bytes, size_t size, struct buffer *text)
{
	enum { HIGH = 0xd800, LOW = 0xdc00, HALF = 0x400 };

	TRY_MEMORY(buffer_reserve(text, 2 * size));
	char *end = (char *)text->bytes;
	bool is_whole = size % 2 == 0;
	for (size_t at = 2; is_whole && at < size; at += 2) {
		uint32_t character = utf16_unit(bytes, at);
		uint32_t next = at + 2 < size ? utf16_unit(bytes, at + 2) : 0;
		if (character - HIGH < HALF && next - LOW < HALF) {
			character = 0x10000 + (character - HIGH) * HALF + (next - LOW);
			at += 2;
		}
		is_whole = utf8_put(&end, character);
	}
	text->size = end - (char *)text->bytes;
	return is_whole ? NULL
			: error_create("its UTF-16 is damaged or cut short; save it as UTF-8");
}

struct error *suppressions_parse(struct suppressions *suppressions, const char *name,
				 const void *bytes, size_t size)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	/* PowerShell's > and Notepad's "Unicode" write UTF-16, with a byte-order mark. */
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2))) {
		struct error *error = convert_utf16(bytes, size, &text);
		if (error)
			return error_wrap(error, "%s", name);
	} else {
		buffer_put(&text, bytes, size);
	}
	buffer_put(&text, "", 1);
	TRY(buffer_check(&text));
	char *rest = (char *)text.bytes;
	if (strlen(rest) + 1 != text.size)
		return error_create("%s is not text in UTF-8, or in UTF-16 with a byte-order mark "
				    "(it has NUL bytes): save lines like leak:PATTERN as UTF-8",
				    name);

	for (size_t number = 1; *rest; number++) {
		struct error *error = parse_line(suppressions, take_line(&rest));
		if (error)
			return error_wrap(error, "%s:%zu", name, number);
	}
	return NULL;
}

struct error *suppressions_load(struct suppressions *suppressions, const char *path)
{
	FILE *file AUTO_FCLOSE = fopen(path, "re");
	if (!file)
		return error_from_errno(errno, "cannot read the suppressions in %s", path);
	struct buffer contents CLEANUP(buffer_deinit) = { 0 };
	char piece[BUFSIZ];
	for (size_t size; (size = fread(piece, 1, sizeof(piece), file));) {
		buffer_put(&contents, piece, size);
		TRY(buffer_check(&contents));
		if (contents.size > FILE_MAX_SIZE)
			return error_create("%s is too large to be suppressions: the limit is %s",
					    path, format_size(FILE_MAX_SIZE).text);
	}
	if (ferror(file))
		return error_from_errno(errno, "cannot read the suppressions in %s", path);
	return suppressions_parse(suppressions, path, contents.bytes, contents.size);
}

/* A module's bad line is no error, since whoever reads the trace cannot mend it there. */
static struct error *parse_defaults(struct suppressions *defaults, const char *name,
				    const char *text, struct warnings *notes)
{
	char *copy AUTO_FREE = strdup(text);
	TRY_MEMORY(copy);
	struct error *first AUTO_ERROR = NULL;
	size_t bad_lines = 0;
	char *rest = copy;
	for (size_t number = 1; *rest; number++) {
		struct error *error = parse_line(defaults, take_line(&rest));
		if (error && !bad_lines++)
			first = error_wrap(error, "line %zu", number);
		else
			error_destroy(error);
	}
	if (!first)
		return NULL;
	return warnings_add(
		notes, WARNING_REMARK,
		"the __lsan_default_suppressions of %s have %s that Reel passes over; %s", name,
		format_counted(bad_lines, "bad line").text, error_message(first));
}

static const char *flaw_text(uint32_t flaw)
{
	switch (flaw) {
	case SUPPRESSIONS_NOT_CONSTANT:
		return "are not applied, as Reel finds no constant string in the function's code";
	case SUPPRESSIONS_TOO_LONG:
		return "are not applied, as they are too long for a trace";
	case SUPPRESSIONS_REDACTED:
		return "lost the lines that name folders when the trace was redacted";
	default:
		return "are not all in the trace";
	}
}

static struct error *load_defaults(const struct catalog *catalog, uint32_t module_id,
				   struct warnings *notes, struct suppressions **defaults)
{
	const struct module *module = catalog_module(catalog, module_id);
	const char *name = module_short_name(catalog, module);
	TRY_ALLOCATE(*defaults, 1);
	if (module->suppressions_flaw)
		TRY(warnings_add(
			notes, WARNING_REMARK,
			"the __lsan_default_suppressions of %s %s: give them in a file, with "
			"--suppressions",
			name, flaw_text(module->suppressions_flaw)));
	return parse_defaults(*defaults, name, catalog_string(catalog, module->suppressions),
			      notes);
}

/* Links each image to those of its modules that have a __lsan_default_suppressions. */
static struct error *read_mappings(struct suppressions *suppressions, const struct catalog *catalog)
{
	suppressions->mappings_read = true;
	TRY(VECTOR_EXTEND(&suppressions->defaults, catalog_count(catalog, TABLE_MODULES)));
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		const struct module *module = catalog_module(catalog, mapping->module);
		if (!module_has_suppressions(module))
			continue;
		struct map_entry *first;
		TRY(map_insert(&suppressions->first_link, mapping->image, &first));
		TRY(VECTOR_PUSH(&suppressions->links,
				(struct module_link){ mapping->module, first->value }));
		first->value = suppressions->links.count;
	}
	return NULL;
}

static bool matches_allocator(struct suppressions *suppressions, enum heap_call call)
{
	bool matched = false;
	VECTOR_FOR_EACH(suppression, &suppressions->list) {
		if (pattern_matches_allocator(suppression->pattern, call))
			suppression->used = matched = true;
	}
	return matched;
}

static bool matches_with_start(struct suppressions *suppressions, uint64_t hash,
			       const struct symbols *symbols, uint32_t place)
{
	bool matched = false;
	const struct map_entry *latest = map_find(&suppressions->by_start, hash);
	for (uint32_t next = latest ? latest->value : 0; next;) {
		struct suppression *suppression = &suppressions->list.items[next - 1];
		if (pattern_matches_place(suppression->pattern, symbols, place))
			suppression->used = matched = true;
		next = suppression->next;
	}
	return matched;
}

/* A written file has a line for each finding, so only those that start as a text does are tried. */
static bool matches_place(struct suppressions *suppressions, const struct symbols *symbols,
			  uint32_t place)
{
	bool matched = matches_with_start(suppressions, hash_seed, symbols, place);
	const char *texts[PLACE_TEXTS];
	size_t count = place_texts(symbols, place, texts);
	for (size_t index = 0; index < count; index++) {
		uint64_t hash = hash_seed;
		for (const char *at = texts[index]; *at; at++) {
			hash = hash_next(hash, *at);
			matched |= matches_with_start(suppressions, hash, symbols, place);
		}
	}
	return matched;
}

/* The slots below HEAP_CALL_COUNT stand for the allocators, and the rest for the places. */
static bool matches_slot(struct suppressions *suppressions, const struct symbols *symbols,
			 size_t slot)
{
	uint8_t *match = &suppressions->matches.items[slot];
	if (*match == MATCH_UNTRIED) {
		bool matched = slot < HEAP_CALL_COUNT ? matches_allocator(suppressions, slot)
						      : matches_place(suppressions, symbols,
								      slot - HEAP_CALL_COUNT);
		*match = matched ? MATCH_FOUND : MATCH_NONE;
	}
	return *match == MATCH_FOUND;
}

/* Every frame is tried, even after a match, so that each pattern that fits counts as used. */
static struct error *match_list(struct suppressions *suppressions, const struct symbols *symbols,
				struct suppression_subject subject, bool *matched)
{
	if (!suppressions->list.count)
		return NULL;
	TRY(VECTOR_EXTEND(&suppressions->matches, HEAP_CALL_COUNT + symbols->places.count));
	*matched |= matches_slot(suppressions, symbols, subject.heap_call);
	CALL_FOR_EACH(node, symbols, subject.call)
		*matched |=
			matches_slot(suppressions, symbols, (size_t)HEAP_CALL_COUNT + node->place);
	return NULL;
}

struct error *suppressions_match(struct suppressions *suppressions, const struct symbols *symbols,
				 struct suppression_subject subject, struct warnings *notes,
				 bool *matched)
{
	*matched = false;
	TRY(match_list(suppressions, symbols, subject, matched));
	if (!suppressions->uses_defaults)
		return NULL;
	if (!suppressions->mappings_read)
		TRY(read_mappings(suppressions, symbols->catalog));
	const struct map_entry *first = map_find(&suppressions->first_link, subject.image);
	for (uint32_t next = first ? first->value : 0; next;) {
		struct module_link link = suppressions->links.items[next - 1];
		struct suppressions **defaults = &suppressions->defaults.items[link.module];
		if (!*defaults)
			TRY(load_defaults(symbols->catalog, link.module, notes, defaults));
		TRY(match_list(*defaults, symbols, subject, matched));
		next = link.next;
	}
	return NULL;
}

void suppressions_forget_uses(struct suppressions *suppressions)
{
	VECTOR_FOR_EACH(suppression, &suppressions->list)
		suppression->used = false;
	vector_deinit(&suppressions->matches);
}
