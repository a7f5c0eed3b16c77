#include "recorder/kernel/perf_names.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/spelling.h"
#include "recorder/system/path_text.h"
#include "recorder/system/small_file.h"

enum { MAX_NAME_SIZE = 256 };

static const struct {
	const char *name;
	uint32_t type;
	uint32_t config;
} generic_events[] = {
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ "bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES },
	{ "stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND },
	{ "idle-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND },
	{ "stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND },
	{ "idle-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND },
	{ "ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES },
	{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
	{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ "faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ "minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ "major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS },
	{ "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS },
	{ "alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS },
	{ "emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS },
};

/*
 * The index of a cache is its PERF_COUNT_HW_CACHE_* number. The index of an outcome is twice its
 * PERF_COUNT_HW_CACHE_OP_* number, plus 1 for a miss.
 */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_outcomes[] = { "loads",	      "load-misses", "stores",
					      "store-misses", "prefetches",  "prefetch-misses" };

struct parser {
	const char *folder;
	struct perf_event_attr *attributes;
	struct spelling spelling;
	char nearest[MAX_NAME_SIZE];
};

/* Whether the candidate is the word that is being looked for. If not, it may be a near one. */
static bool is_meant(struct parser *parser, const char *candidate)
{
	if (strcasecmp(candidate, parser->spelling.typed) == 0)
		return true;
	spelling_offer(&parser->spelling, candidate);
	if (parser->spelling.best == candidate) {
		snprintf(parser->nearest, sizeof(parser->nearest), "%s", candidate);
		parser->spelling.best = parser->nearest;
	}
	return false;
}

static struct error *unknown(const struct parser *parser, const char *what)
{
	const struct spelling *spelling = &parser->spelling;
	return spelling->best ? error_create("unknown %s '%s'; did you mean %s?", what,
					     spelling->typed, spelling->best)
			      : error_create("unknown %s '%s'; perf list shows the names", what,
					     spelling->typed);
}

/* Looks for the word among the files that match a pattern, and gives the path of the first. */
static bool find_in(struct parser *parser, const char *folder, const char *wildcard,
		    char path[PATH_MAX])
{
	glob_t files CLEANUP(globfree) = { 0 };
	if (glob(path_printf("%s/%s", folder, wildcard).text, 0, NULL, &files) != 0)
		return false;
	for (size_t index = 0; index < files.gl_pathc; index++) {
		const char *name = strrchr(files.gl_pathv[index], '/') + 1;
		/* NAME.scale and NAME.unit describe an event, and are not events. */
		if (!strchr(name, '.') && is_meant(parser, name)) {
			snprintf(path, PATH_MAX, "%s", files.gl_pathv[index]);
			return true;
		}
	}
	return false;
}

static struct error *read_line(const char *path, char line[MAX_NAME_SIZE])
{
	return small_file_line(path, line, MAX_NAME_SIZE) ? NULL
							  : error_create("cannot read %s", path);
}

static __u64 *config_field(struct perf_event_attr *attributes, const char *name)
{
	if (strcmp(name, "config") == 0)
		return &attributes->config;
	if (strcmp(name, "config1") == 0)
		return &attributes->config1;
	return strcmp(name, "config2") == 0 ? &attributes->config2 : NULL;
}

/* A format reads like "config:0-7,32-35": the bits that take the value, lowest first. */
static struct error *place_value(struct parser *parser, const char *path, uint64_t value)
{
	char format[MAX_NAME_SIZE];
	TRY(read_line(path, format));
	char *at = format;
	__u64 *field = config_field(parser->attributes, strsep(&at, ":"));
	if (!field || !at)
		return error_create("cannot understand %s", path);
	do {
		unsigned long first = strtoul(at, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
		for (unsigned long bit = first; bit <= MIN(last, 63); bit++, value >>= 1)
			*field = (*field & ~(1ULL << bit)) | (value & 1) << bit;
	} while (*at++ == ',');
	return value ? error_create("the value of %s is too large", parser->spelling.typed) : NULL;
}

/* A term is NAME=NUMBER, or NAME for NAME=1. It is left alone unless the PMU has that format. */
static struct error *apply_format(struct parser *parser, const char *pmu, char *term, bool *found)
{
	const char *name = strsep(&term, "=");
	char *end = "";
	errno = 0;
	uint64_t value = term ? strtoull(term, &end, 0) : 1;
	if (term && (!isdigit((unsigned char)*term) || *end || errno))
		return error_create("%s needs a number, as in %s=0x3c", name, name);

	char path[PATH_MAX];
	parser->spelling = (struct spelling){ .typed = name };
	__u64 *field = config_field(parser->attributes, name);
	*found = field || find_in(parser, pmu, "format/*", path);
	if (field)
		*field = value;
	return *found && !field ? place_value(parser, path, value) : NULL;
}

static struct error *apply_alias(struct parser *parser, const char *pmu, const char *path)
{
	char terms[MAX_NAME_SIZE];
	TRY(read_line(path, terms));
	for (char *rest = terms, *term; (term = strsep(&rest, ","));) {
		bool found = false;
		/* A question mark leaves the value to a term that follows the alias. */
		if (strstr(term, "=?"))
			continue;
		TRY(apply_format(parser, pmu, term, &found));
		if (!found)
			return error_create("cannot understand %s", path);
	}
	return NULL;
}

static struct error *select_pmu(struct parser *parser, const char *pmu)
{
	char type[MAX_NAME_SIZE];
	TRY(read_line(path_printf("%s/type", pmu).text, type));
	parser->attributes->type = strtoul(type, NULL, 10);
	return NULL;
}

static struct error *parse_pmu_event(struct parser *parser, const char *name, char *terms)
{
	char pmu[PATH_MAX];
	parser->spelling = (struct spelling){ .typed = name };
	if (!find_in(parser, parser->folder, "*", pmu))
		return unknown(parser, "PMU");
	TRY(select_pmu(parser, pmu));
	for (char *term; (term = strsep(&terms, ","));) {
		bool found = false;
		char alias[PATH_MAX];
		TRY(apply_format(parser, pmu, term, &found));
		if (found)
			continue;
		if (!find_in(parser, pmu, "events/*", alias))
			return unknown(parser, "event or term");
		TRY(apply_alias(parser, pmu, alias));
	}
	return NULL;
}

static bool parse_generic(struct parser *parser)
{
	struct perf_event_attr *attributes = parser->attributes;
	for (size_t index = 0; index < ARRAY_LENGTH(generic_events); index++) {
		if (is_meant(parser, generic_events[index].name)) {
			attributes->type = generic_events[index].type;
			attributes->config = generic_events[index].config;
			return true;
		}
	}
	for (size_t cache = 0; cache < ARRAY_LENGTH(caches); cache++) {
		for (size_t outcome = 0; outcome < ARRAY_LENGTH(cache_outcomes); outcome++) {
			char name[MAX_NAME_SIZE];
			snprintf(name, sizeof(name), "%s-%s", caches[cache],
				 cache_outcomes[outcome]);
			if (is_meant(parser, name)) {
				attributes->type = PERF_TYPE_HW_CACHE;
				attributes->config = cache | outcome / 2 << 8 | outcome % 2 << 16;
				return true;
			}
		}
	}
	return false;
}

static struct error *parse_plain_event(struct parser *parser, const char *name)
{
	size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	if (digits && digits <= 16 && !name[1 + digits]) {
		parser->attributes->type = PERF_TYPE_RAW;
		parser->attributes->config = strtoull(name + 1, NULL, 16);
		return NULL;
	}
	parser->spelling = (struct spelling){ .typed = name };
	if (parse_generic(parser))
		return NULL;

	char alias[PATH_MAX];
	char pmu[PATH_MAX];
	if (!find_in(parser, parser->folder, "*/events/*", alias))
		return unknown(parser, "event");
	snprintf(pmu, sizeof(pmu), "%.*s", (int)(strrchr(alias, '/') - strlen("/events") - alias),
		 alias);
	TRY(select_pmu(parser, pmu));
	return apply_alias(parser, pmu, alias);
}

static struct error *apply_modifiers(const char *modifiers, struct perf_event_attr *attributes)
{
	unsigned precision = 0;
	for (const char *at = modifiers; *at; at++)
		precision += *at == 'p';
	if (modifiers[strspn(modifiers, "ukp")] || precision > 3)
		return error_create("unknown modifier '%s'; there are u, k, and p to ppp",
				    modifiers);
	attributes->precise_ip = precision;
	if (strpbrk(modifiers, "uk")) {
		attributes->exclude_user = !strchr(modifiers, 'u');
		attributes->exclude_kernel = !strchr(modifiers, 'k');
		attributes->exclude_hv = true;
	}
	return NULL;
}

struct error *event_name_parse_in(const char *pmu_folder, const char *name,
				  struct perf_event_attr *attributes)
{
	*attributes = (struct perf_event_attr){ .size = sizeof(*attributes) };
	struct parser parser = { .folder = pmu_folder, .attributes = attributes };
	char copy[MAX_NAME_SIZE];
	if (!name[0] || snprintf(copy, sizeof(copy), "%s", name) >= (int)sizeof(copy))
		return error_create("an event's name is %s", name[0] ? "too long" : "empty");

	char *rest = copy;
	if (!strchr(copy, '/')) {
		TRY(parse_plain_event(&parser, strsep(&rest, ":")));
		return apply_modifiers(rest ?: "", attributes);
	}
	const char *pmu = strsep(&rest, "/");
	char *terms = strsep(&rest, "/");
	if (!rest)
		return error_create("'%s' lacks its closing slash", name);
	TRY(parse_pmu_event(&parser, pmu, terms));
	return apply_modifiers(rest + (*rest == ':'), attributes);
}

struct error *event_name_parse(const char *name, struct perf_event_attr *attributes)
{
	return event_name_parse_in("/sys/bus/event_source/devices", name, attributes);
}

size_t event_name_length(const char *list)
{
	size_t length = 0;
	for (bool within = false; list[length] && (within || list[length] != ','); length++)
		within ^= list[length] == '/';
	return length;
}
