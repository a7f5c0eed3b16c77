#include "analyzer/models/suppressions.h"

#include <assert.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "common/starts_with.h"
#include "common/units.h"

#define FILE_MAX_SIZE (16 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum verdict { VERDICT_OPEN, VERDICT_KEPT, VERDICT_SUPPRESSED };
static_assert(VERDICT_OPEN == 0, "the vector of verdicts grows with zeros");

void suppressions_deinit(struct suppressions *suppressions)
{
	VECTOR_FOR_EACH(suppression, &suppressions->list)
		free(suppression->pattern);
	vector_deinit(&suppressions->list);
	vector_deinit(&suppressions->verdicts);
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
	char *pattern AUTO_FREE = strdup(trim(colon + 1));
	TRY_MEMORY(pattern);
	if (!*pattern)
		return error_create("'leak:' needs a function, file or library after it");
	TRY(VECTOR_PUSH(&suppressions->list, (struct suppression){ .pattern = TAKE(pattern) }));
	return NULL;
}

/* iconv takes the byte order from the mark, and drops the mark. */
static struct error *convert_utf16(const void *bytes, size_t size, struct buffer *text)
{
	TRY_MEMORY(buffer_reserve(text, 2 * size));
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return error_from_errno(errno, "cannot convert from UTF-16; save it as UTF-8");
	char *output = (char *)text->bytes;
	size_t room = text->capacity;
	iconv(converter, (char **)&bytes, &size, &output, &room);
	iconv_close(converter);
	text->size = text->capacity - room;
	return size ? error_create("its UTF-16 is damaged or cut short; save it as UTF-8") : NULL;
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
	char *line = (char *)text.bytes;
	if (strlen(line) + 1 != text.size)
		return error_create("%s is not text in UTF-8, or in UTF-16 with a byte-order mark "
				    "(it has NUL bytes): save lines like leak:PATTERN as UTF-8",
				    name);

	for (size_t number = 1; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != 0) + starts_with(end, "\r\n");
		*end = 0;
		struct error *error = parse_line(suppressions, line);
		if (error)
			return error_wrap(error, "%s:%zu", name, number);
		line = next;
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

bool pattern_matches(const char *pattern, const char *text)
{
	if (!*text)
		return false;
	bool at_start = *pattern == '^';
	pattern += at_start;
	for (const char *text_end = text + strlen(text);; at_start = false) {
		size_t length = strcspn(pattern, "*");
		bool last = !pattern[length];
		bool at_end = last && length && pattern[length - 1] == '$';
		length -= at_end;
		if ((size_t)(text_end - text) < length)
			return false;

		const char *earliest = at_end ? text_end - length : text;
		const char *found = memmem(earliest, text_end - earliest, pattern, length);
		if (!found || (at_start && found != text))
			return false;
		if (last)
			return true;
		text = found + length;
		pattern += length + 1;
	}
}

static bool matches_place(const char *pattern, const struct symbols *symbols, uint32_t id)
{
	const struct place *place = symbols_place(symbols, id);
	const struct function *function = symbols_function(symbols, place->function);
	return pattern_matches(pattern, function->name) ||
	       pattern_matches(pattern, function->module_path) ||
	       pattern_matches(pattern, symbols_string(symbols, place->file));
}

struct error *suppressions_match(struct suppressions *suppressions, const struct symbols *symbols,
				 uint32_t call, bool *matched)
{
	*matched = false;
	if (!suppressions->list.count)
		return NULL;
	TRY(VECTOR_EXTEND(&suppressions->verdicts, symbols->places.count));
	CALL_FOR_EACH(node, symbols, call) {
		uint8_t *verdict = &suppressions->verdicts.items[node->place];
		if (*verdict == VERDICT_OPEN) {
			*verdict = VERDICT_KEPT;
			VECTOR_FOR_EACH(suppression, &suppressions->list) {
				if (!matches_place(suppression->pattern, symbols, node->place))
					continue;
				suppression->used = true;
				*verdict = VERDICT_SUPPRESSED;
			}
		}
		*matched |= *verdict == VERDICT_SUPPRESSED;
	}
	return NULL;
}
