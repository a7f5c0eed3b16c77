#include "analyzer/symbols/jit_names.h"

#include <string.h>

void jit_name_drop_tier(struct buffer *name)
{
	/* Older versions have the last two tags for what is JS now. */
	static const char *const tags[] = { "JS:", "Script:", "Eval:", "LazyCompile:",
					    "Function:" };
	enum { FIRST_OLD_TAG = 3 };

	char *text = (char *)name->bytes;
	for (size_t index = 0; index < ARRAY_LENGTH(tags); index++) {
		if (!starts_with(text, tags[index]))
			continue;
		const char *rest = text + strlen(tags[index]);
		if (!*rest || !strchr("~^+*", *rest))
			return;
		/* Code that is specialised for one closure has a prime after its mark. */
		rest += rest[1] == '\'' ? 2 : 1;
		const char *tag = index < FIRST_OLD_TAG ? tags[index] : tags[0];
		memmove(mempcpy(text, tag, strlen(tag)), rest, strlen(rest) + 1);
		name->size = strlen(text) + 1;
		return;
	}
}

enum jit { JIT_OTHER, JIT_JVM, JIT_NODE, JIT_DOTNET, JIT_COUNT };

static const char *const advice[JIT_COUNT] = {
	[JIT_OTHER] = "frames in [anonymous] code have no names: a JIT can give them in "
		      "/tmp/perf-PID.map",
	[JIT_JVM] = "some Java frames have no names: run java with -XX:+PreserveFramePointer, "
		    "and with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit or `jcmd "
		    "PID Compiler.perfmap` before the recording ends",
	[JIT_NODE] = "some JavaScript frames have no names: run node with --perf-basic-prof "
		     "--interpreted-frames-native-stack",
	[JIT_DOTNET] = "some .NET frames have no names: run it with DOTNET_PerfMapEnabled=1",
};

static enum jit runtime_of_file(const char *path)
{
	const char *name = basename(path);
	if (starts_with(name, "libjvm.so"))
		return JIT_JVM;
	if (starts_with(name, "libnode.so") || strcmp(name, "node") == 0 ||
	    strcmp(name, "nodejs") == 0)
		return JIT_NODE;
	return starts_with(name, "libcoreclr.so") ? JIT_DOTNET : JIT_OTHER;
}

typedef VECTOR(uint64_t) address_list;

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_with_mapping(const void *key, const void *item)
{
	const struct mapping *mapping = key;
	uint64_t address = *(const uint64_t *)item;
	return address - mapping->start < mapping->size ? 0 : COMPARE(mapping->start, address);
}

/* A frame does not say whose it is, but the mappings do. */
static struct error *advise(const struct catalog *catalog, address_list *nameless,
			    struct warnings *warnings)
{
	VECTOR_SORT(nameless, compare_addresses);
	uint8_t *runtimes AUTO_FREE = NULL;
	TRY_ALLOCATE(runtimes, catalog_count(catalog, TABLE_IMAGES));
	uint32_t count = catalog_count(catalog, TABLE_MAPPINGS);
	for (uint32_t id = 1; id < count; id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		uint32_t path = catalog_module(catalog, mapping->module)->path;
		if (!runtimes[mapping->image])
			runtimes[mapping->image] = runtime_of_file(catalog_string(catalog, path));
	}
	for (uint32_t id = 1; id < count; id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		const struct module *module = catalog_module(catalog, mapping->module);
		if (module->kind == MODULE_ANONYMOUS &&
		    bsearch(mapping, nameless->items, nameless->count, sizeof(uint64_t),
			    compare_with_mapping))
			TRY(warnings_add(warnings, WARNING_REMARK, "%s",
					 advice[runtimes[mapping->image]]));
	}
	return NULL;
}

struct error *jit_names_remark(const struct catalog *catalog, const uint32_t *frames, size_t count,
			       struct warnings *warnings)
{
	address_list nameless CLEANUP(vector_deinit) = { 0 };
	bool has_unconfirmed = false;
	for (size_t index = 0; index < count; index++) {
		const struct frame *frame = catalog_frame(catalog, frames[index]);
		const struct module *module = catalog_module(catalog, frame->module);
		has_unconfirmed |= frame->is_unconfirmed;
		if (module->kind == MODULE_ANONYMOUS && !frame_latest_name(frame) &&
		    strcmp(catalog_string(catalog, module->path), "[anonymous]") == 0)
			TRY(VECTOR_PUSH(&nameless, frame->address));
	}
	if (has_unconfirmed)
		TRY(warnings_add(
			warnings, WARNING_REMARK,
			"some JIT frames may have the name of other code that had their address, "
			"since the perf map was written at another time; for a JVM, run `jcmd PID "
			"Compiler.perfmap` just before the recording ends"));
	return nameless.count ? advise(catalog, &nameless, warnings) : NULL;
}
