#include "analyzer/symbols/jit_names.h"

#include <string.h>

#include "common/lists.h"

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

enum naming { NAMING_SURE, NAMING_UNCONFIRMED, NAMING_NONE, NAMING_COUNT };

/* The addresses of JIT frames. */
struct jit_addresses {
	address_vector by_naming[NAMING_COUNT];
};

static void jit_addresses_deinit(struct jit_addresses *addresses)
{
	for (int naming = 0; naming < NAMING_COUNT; naming++)
		vector_deinit(&addresses->by_naming[naming]);
}

struct image_code {
	enum jit runtime;
	size_t frames[NAMING_COUNT];
};

/* A frame does not say whose it is, but the mappings do. */
static void count_by_image(const struct catalog *catalog, const struct jit_addresses *addresses,
			   struct image_code *images)
{
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		const struct module *module = catalog_module(catalog, mapping->module);
		struct image_code *image = &images[mapping->image];
		if (!image->runtime)
			image->runtime = runtime_of_file(catalog_string(catalog, module->path));
		for (int naming = 0; module->kind == MODULE_ANONYMOUS && naming < NAMING_COUNT;
		     naming++) {
			const address_vector *list = &addresses->by_naming[naming];
			image->frames[naming] +=
				address_vector_count_below(list, mapping->start + mapping->size) -
				address_vector_count_below(list, mapping->start);
		}
	}
}

static struct error *advise(const struct catalog *catalog, const struct jit_addresses *addresses,
			    struct warnings *warnings)
{
	/* With so many named frames for each nameless one, the flags are evidently in use. */
	enum { MOSTLY_NAMED = 9 };

	uint32_t count = catalog_count(catalog, TABLE_IMAGES);
	struct image_code *images AUTO_FREE = NULL;
	TRY_ALLOCATE(images, count);
	count_by_image(catalog, addresses, images);
	bool doubts_jvm = false;
	for (const struct image_code *image = images; image < images + count; image++) {
		const size_t *frames = image->frames;
		doubts_jvm |= image->runtime == JIT_JVM && frames[NAMING_UNCONFIRMED];
		size_t named = frames[NAMING_SURE] + frames[NAMING_UNCONFIRMED];
		/* node maps all or nothing, so what lacks a name there is a forked child's. */
		if (frames[NAMING_NONE] * MOSTLY_NAMED > named &&
		    !(image->runtime == JIT_NODE && named))
			TRY(warnings_add(warnings, WARNING_REMARK, "%s", advice[image->runtime]));
	}
	if (!addresses->by_naming[NAMING_UNCONFIRMED].count)
		return NULL;
	return warnings_add(
		warnings, WARNING_REMARK,
		"some JIT frames may have the name of other code that had their address, "
		"since the perf map was written at another time%s",
		doubts_jvm ? "; run `jcmd PID Compiler.perfmap` just before the recording ends"
			   : "");
}

struct error *jit_names_remark(const struct catalog *catalog, const uint32_t *frames, size_t count,
			       struct warnings *warnings)
{
	struct jit_addresses addresses CLEANUP(jit_addresses_deinit) = { 0 };
	for (size_t index = 0; index < count; index++) {
		const struct frame *frame = catalog_frame(catalog, frames[index]);
		const struct module *module = catalog_module(catalog, frame->module);
		enum naming naming = frame->is_unconfirmed	? NAMING_UNCONFIRMED
				     : frame_latest_name(frame) ? NAMING_SURE
								: NAMING_NONE;
		if (frame->is_unconfirmed ||
		    (module->kind == MODULE_ANONYMOUS &&
		     strcmp(catalog_string(catalog, module->path), "[anonymous]") == 0))
			TRY(VECTOR_PUSH(&addresses.by_naming[naming], frame->address));
	}
	if (!addresses.by_naming[NAMING_NONE].count &&
	    !addresses.by_naming[NAMING_UNCONFIRMED].count)
		return NULL;
	for (int naming = 0; naming < NAMING_COUNT; naming++)
		TRY(address_vector_sort(&addresses.by_naming[naming]));
	return advise(catalog, &addresses, warnings);
}
