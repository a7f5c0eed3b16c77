#include "recorder/agent/engine/code.h"

#include <fcntl.h>

#include "common/unwind/rules.h"
#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/writer.h"

enum { MAX_MODULES = 8192, MAX_PERMANENT = 1024, RECENT_RANGES = 64 };

struct range {
	uint64_t start;
	uint64_t end;
};

struct cached_rule rule_cache[RULE_CACHE_SIZE];

static uint64_t unloadings;

/* The recorder has been told of the code in the next three tables. This is what came at exec. */
static struct range permanent[MAX_PERMANENT];
static size_t permanent_count;
/* These are the keys of the modules that were loaded later, with 0 in free slots. */
static uintptr_t modules[MAX_MODULES];
static uint32_t modules_used;
/* These are the latest ranges of code outside any module that a walk has met. */
static struct range recent[RECENT_RANGES];
static uint32_t recent_count;

/* A product of odd numbers is never 0, and the large factor spreads versions over all bits. */
uint64_t code_version(void)
{
	return (LOAD(unloadings) * 2 + 1) * 0xd6e8feb86659fd93;
}

static bool is_in_ranges(const struct range *ranges, size_t count, uint64_t address)
{
	for (size_t index = 0; index < count; index++) {
		if (ranges[index].start <= address && address < ranges[index].end)
			return true;
	}
	return false;
}

struct code_report {
	struct writer *writer;
	struct range wanted;
	bool is_first;
	bool failed;
	struct range last; /* the last mapping of code that overlapped `wanted` */
};

/* Takes a line "START-END PERMISSIONS ..." of the maps. False once it lies past `wanted`. */
static bool report_line(struct code_report *report, const char *line, size_t length)
{
	struct range range;
	const char *at = line;
	if (!read_hexadecimal(&at, '-', &range.start) || !read_hexadecimal(&at, ' ', &range.end) ||
	    range.end <= report->wanted.start)
		return true;
	if (range.start >= report->wanted.end)
		return false;
	if (at[2] != 'x')
		return true;
	report->last = range;
	report->failed |= !writer_put_bytes(report->writer, RECORD_CODE, 0, line,
					    MIN(length, PRELOAD_MAX_TEXT));
	if (report->is_first && !report->failed && permanent_count < MAX_PERMANENT)
		permanent[permanent_count++] = range;
	return true;
}

/* Only the kernel knows the file's inode and true path, also after a chdir or a deletion. */
static bool report_code(struct code_report *report)
{
	long file =
		session.confined ? -1 : SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/maps", O_CLOEXEC);
	char *text = report->writer->text;
	size_t size = 0;
	bool more = file >= 0;
	bool read_any = false;
	while (more) {
		long got =
			SYSTEM_CALL(read, file, text + size, sizeof(report->writer->text) - size);
		if (got <= 0)
			break;
		read_any = true;
		char *line = text;
		char *end = text + size + got;
		for (char *stop; more && (stop = memchr(line, '\n', end - line)); line = stop + 1)
			more = report_line(report, line, stop - line);
		size = end - line;
		memmove(text, line, size);
	}
	if (file >= 0)
		SYSTEM_CALL(close, file);
	return read_any ? !report->failed : writer_put_bytes(report->writer, RECORD_CODE, 0, "", 0);
}

void code_report_all(struct writer *writer)
{
	/* The recorder takes the first file that it is told of for the program. */
	uint64_t entry = session.host.program_code;
	if (entry)
		report_code(
			&(struct code_report){ .writer = writer, .wanted = { entry, entry + 1 } });
	report_code(&(struct code_report){ writer, { 0, UINT64_MAX }, .is_first = true });
}

void code_forget_loaded_later(void)
{
	if (!modules_used && !recent_count)
		return;
	memset(modules, 0, modules_used * sizeof(*modules));
	memset(recent, 0, sizeof(recent));
	modules_used = recent_count = 0;
	unloadings++;
}

void code_forget_all(void)
{
	code_forget_loaded_later();
	permanent_count = 0;
	unloadings++;
}

void code_notice_unloading(struct thread *thread, uintptr_t key)
{
	bool found = false;
	for (uint32_t index = LOAD(modules_used); index--;) {
		if (LOAD(modules[index]) == key && REPLACE(modules[index], key, 0)) {
			filter_count(key, -1);
			found = true;
		}
	}
	if (found) {
		memset(recent, 0, sizeof(recent));
		ADD(unloadings, 1);
		session_refresh_threads(thread);
	}
}

/* False if the module could not be noted, so its unloading would leave cached rules stale. */
static bool report_module(struct writer *writer, const struct code_module *module, uint64_t address)
{
	if (is_in_ranges(permanent, permanent_count, address))
		return true;
	for (uint32_t index = LOAD(modules_used); index--;) {
		if (LOAD(modules[index]) == module->key)
			return true;
	}
	struct range range = { module->start, module->end };
	if (!report_code(&(struct code_report){ .writer = writer, .wanted = range }))
		return false;
	for (uint32_t index = 0; index < MAX_MODULES; index++) {
		if (LOAD(modules[index]) || !REPLACE(modules[index], 0, module->key))
			continue;
		filter_count(module->key, 1);
		for (uint32_t used; (used = LOAD(modules_used)) <= index;)
			REPLACE(modules_used, used, index + 1);
		return true;
	}
	return false;
}

/* Whether there is code at the address. True if unsure, since the recorder checks too. */
static bool report_anonymous_code(struct writer *writer, uint64_t address)
{
	if (is_in_ranges(recent, MIN(LOAD(recent_count), RECENT_RANGES), address))
		return true;
	struct code_report report = { .writer = writer, .wanted = { address, address + 1 } };
	if (!report_code(&report))
		return true;
	if (session.confined)
		report.last = (struct range){ address & -MACHINE_PAGE_SIZE,
					      (address | (MACHINE_PAGE_SIZE - 1)) + 1 };
	if (report.last.end)
		recent[(ADD(recent_count, 1) - 1) % RECENT_RANGES] = report.last;
	return report.last.end;
}

/* Only a readable one counts. */
static struct cursor find_segment(void *context, uint64_t address, uint64_t *start)
{
	const struct code_module *module = context;
	for (size_t index = 0; index < module->segment_count; index++) {
		const Elf64_Phdr *segment = &module->segments[index];
		*start = module->bias + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    address - *start < segment->p_memsz)
			return cursor_over((const void *)*start, segment->p_memsz);
	}
	*start = address;
	return cursor_over("", 0);
}

/* The rest of the segment that holds the address. */
static struct cursor loaded_bytes(struct code_module *module, uint64_t address)
{
	uint64_t start;
	struct cursor bytes = find_segment(module, address, &start);
	cursor_slice(&bytes, address - start);
	return bytes;
}

static struct unwind_rule rule_in_module(struct code_module *module, uint64_t address)
{
	uint64_t header = 0;
	for (size_t index = 0; index < module->segment_count; index++) {
		if (module->segments[index].p_type == PT_GNU_EH_FRAME)
			header = module->bias + module->segments[index].p_vaddr;
	}
	struct eh_frame frames = { .find_segment = find_segment, .module = module };
	if (!header || !eh_frame_read_header(&frames, loaded_bytes(module, header), header))
		return rule_by_frame_pointer();
	frames.entries = loaded_bytes(module, frames.entries_address);
	return rule_from_eh_frame(&frames, module->entry, address);
}

struct unwind_rule code_derive_rule(struct writer *writer, uint64_t address, uint64_t version)
{
	/*
	 * A library may later be loaded at an address that is in no module, so code_rule must not
	 * hit there. The checksum for the inverted version only spares another look at the maps.
	 */
	const uint64_t no_code = ~version;

	struct cached_rule *slot = rule_slot(address);
	struct code_module module;
	if (!session.host.find_module(address, &module)) {
		if (LOAD(slot->checksum) != rule_checksum(address, no_code, 0) &&
		    report_anonymous_code(writer, address))
			return (struct unwind_rule){ .kind = UNWIND_FRAME_POINTER };
		STORE(slot->checksum, rule_checksum(address, no_code, 0));
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	}
	if (!report_module(writer, &module, address))
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };

	struct unwind_rule rule = rule_in_module(&module, address);
	uint64_t bits;
	memcpy(&bits, &rule, sizeof(bits));
	STORE(slot->rule, bits);
	STORE(slot->checksum, rule_checksum(address, version, bits));
	return rule;
}
