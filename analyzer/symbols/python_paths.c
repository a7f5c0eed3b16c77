#include "analyzer/symbols/python_paths.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* Where a folder of that name starts, which a version may follow if `has_version`. */
static const char *find_folder(const char *path, const char *name, bool has_version)
{
	for (const char *at = path; (at = strstr(at, name)); at++) {
		const char *end = at + strlen(name);
		if ((at == path || at[-1] == '/') &&
		    end[has_version ? strspn(end, ".0123456789t") : 0] == '/')
			return at;
	}
	return NULL;
}

static const char *find_packages(const char *path)
{
	return find_folder(path, "site-packages", false)
		       ?: find_folder(path, "dist-packages", false);
}

static const char *find_library(const char *path)
{
	return find_folder(path, "lib/python3", true) ?: find_folder(path, "lib64/python3", true);
}

size_t python_package_length(const char *path)
{
	const char *folder = find_packages(path);
	const char *name = folder ? strchr(folder, '/') + 1 : path;
	return folder ? name - path + strcspn(name, "/.") : 0;
}

const char *python_standard_part(const char *path)
{
	const char *folder = find_packages(path) ? NULL : find_library(path);
	const char *rest = folder ? strchr(strstr(folder, "python3"), '/') : NULL;
	return rest ? rest + 1 : NULL;
}

const char *python_installed_part(const char *path)
{
	return find_packages(path) ?: python_standard_part(path) ? find_library(path) : NULL;
}

const char *python_short_path(const char *path)
{
	if (find_packages(path))
		return strchr(find_packages(path), '/') + 1;
	if (python_standard_part(path))
		return python_standard_part(path);
	/* A folder such as 2.4 or build-77 is no package, and differs between releases. */
	const char *name = basename(path);
	const char *folder = name > path ? name - 1 : name;
	while (folder > path && (isalnum((unsigned char)folder[-1]) || folder[-1] == '_'))
		folder--;
	bool is_package = folder < name - 1 && !isdigit((unsigned char)*folder) &&
			  (folder == path || folder[-1] == '/');
	return is_package ? folder : name;
}
