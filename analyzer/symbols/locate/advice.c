#include "analyzer/symbols/locate/advice.h"

#include <glob.h>

#include "common/starts_with.h"

void advisor_deinit(struct advisor *advisor)
{
	buffer_deinit(&advisor->packages);
}

/* With a merged /usr, a package may list /lib/x while the program maps /usr/lib/x. */
static const char *without_usr(const char *path)
{
	return starts_with(path, "/usr/") ? path + strlen("/usr") : path;
}

static bool is_packaged_code(const char *path)
{
	static const char *const folders[] = { "/bin/", "/sbin/", "/lib", NULL };
	return starts_with_any(without_usr(path), folders);
}

static void read_package(struct advisor *advisor, const char *list)
{
	struct stat status;
	if (stat(list, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	FILE *file AUTO_FCLOSE = fopen(list, "re");
	const char *name = basename(list);
	size_t length = MIN(strcspn(name, ":"), strlen(name) - strlen(".list"));
	buffer_printf(&advisor->packages, "%.*s%c", (int)length, name, 0);
	char *line AUTO_FREE = NULL;
	size_t capacity = 0;
	while (file && getline(&line, &capacity, file) > 0) {
		line[strcspn(line, "\n")] = 0;
		if (is_packaged_code(line))
			buffer_put(&advisor->packages, without_usr(line),
				   strlen(without_usr(line)) + 1);
	}
}

/* Returns the Debian package that has a file of this path, or NULL. */
static const char *find_package(struct advisor *advisor, const char *root, const char *path)
{
	if (!advisor->packages_read) {
		advisor->packages_read = true;
		struct buffer pattern CLEANUP(buffer_deinit) = { 0 };
		buffer_printf(&pattern, "%s/var/lib/dpkg/info/*.list", root ?: "");
		glob_t lists CLEANUP(globfree) = { 0 };
		if (!pattern.failed && glob((const char *)pattern.bytes, 0, NULL, &lists) == 0) {
			for (size_t index = 0; index < lists.gl_pathc; index++)
				read_package(advisor, lists.gl_pathv[index]);
		}
	}
	const char *package = NULL;
	struct cursor rest = cursor_over(advisor->packages.bytes, advisor->packages.size);
	while (cursor_left(&rest)) {
		const char *entry = cursor_string(&rest);
		if (entry[0] != '/')
			package = entry;
		else if (strcmp(entry, without_usr(path)) == 0)
			return package;
	}
	return NULL;
}

static void advise_on_file(struct advisor *advisor, const struct search *search,
			   const struct module_identity *module, struct buffer *advice)
{
	if (!module->build_id[0]) {
		buffer_printf(advice, "build it with -g -Wl,--build-id, and record again");
		return;
	}
	if (!is_packaged_code(module->path)) {
		buffer_printf(advice, "give --debug-dir with this build's unstripped file or debug "
				      "file; it must be compiled with -g");
		return;
	}
	const char *package = find_package(advisor, search->sysroot, module->path);
	if (package)
		buffer_printf(advice, "install %s-%s of the recorded version", package,
			      strcmp(package, "libc6") == 0 ? "dbg" : "dbgsym");
	else
		buffer_printf(advice,
			      "install the -dbgsym or -debuginfo package with " SYSTEM_DEBUG_FOLDER
			      "/.build-id/%.2s/%s.debug",
			      module->build_id, module->build_id + strnlen(module->build_id, 2));
	buffer_printf(advice, ", or set DEBUGINFOD_URLS");
}

struct error *advisor_advise(struct advisor *advisor, const struct search *search,
			     const struct module_identity *module, struct buffer *advice)
{
	bool with_kernel = module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE ||
			   module->kind == MODULE_VDSO;
	if (module->kind == MODULE_FILE)
		advise_on_file(advisor, search, module, advice);
	else if (module->kind == MODULE_UNREADABLE)
		buffer_printf(advice, "the recorder could not read it: if it is an ELF file, "
				      "record again with access to it");
	else if (with_kernel && module->build_id[0])
		buffer_printf(advice,
			      "install linux-image-%s-dbg or kernel-debuginfo, or give --debug-dir "
			      "with the kernel's build folder",
			      search->kernel_release);
	return buffer_check(advice);
}
