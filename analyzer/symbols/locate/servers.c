#include "analyzer/symbols/locate/servers.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "analyzer/symbols/locate/client_library.h"
#include "common/starts_with.h"
#include "common/string_printf.h"
#include "common/units.h"

/* libdebuginfod by itself waits minutes for a host that drops packets, and then tries again. */
#define DEFAULT_PATIENCE "4"
#define MAXTIME "DEBUGINFOD_MAXTIME"

enum { HTTP_NOT_FOUND = 404 };

#define LIBRARY_CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

struct transfer {
	void *library;
	bool answered;
	long http_error; /* the status of an answer that is neither the file nor "not found" */
};

/* Works out where libdebuginfod caches a file, by the rules of debuginfod-client-config(7). */
static void cache_path(const char *build_id, char path[PATH_MAX])
{
	const char *home = getenv("HOME") ?: "";
	const char *chosen = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR);
	const char *shared = getenv("XDG_CACHE_HOME");
	snprintf(path, PATH_MAX, "%s/.debuginfod_client_cache", home);
	if (chosen)
		snprintf(path, PATH_MAX, "%s/%s/debuginfo", chosen, build_id);
	else if (access(path, F_OK) == 0)
		snprintf(path, PATH_MAX, "%s/.debuginfod_client_cache/%s/debuginfo", home,
			 build_id);
	else
		snprintf(path, PATH_MAX, "%s%s/debuginfod_client/%s/debuginfo", shared ?: home,
			 shared ? "" : "/.cache", build_id);
}

/* Returns -1 if the file is absent. */
static off_t size_of(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 ? status.st_size : -1;
}

/* libdebuginfod's progress callback. Some versions also call it before an answer has begun. */
static int watch_transfer(debuginfod_client *client, long done, long total)
{
	void *library = client_library_load();
	struct transfer *transfer = LIBRARY_CALL(library, debuginfod_get_user_data)(client);
	if (!LIBRARY_CALL(library, debuginfod_get_url)(client))
		return 0;
	if (!transfer->answered && total > (long)(16 * MIB) && done < total &&
	    isatty(STDERR_FILENO))
		fprintf(stderr, "reel: downloading %s from %s\n", format_size(total).text,
			LIBRARY_CALL(library, debuginfod_get_url)(client));
	transfer->answered = true;
	return 0;
}

/*
 * libdebuginfod gives ENOENT for every HTTP error. Only its log has the status, in libcurl's words.
 * The log is passed on if the user has asked for it.
 */
static long read_http_error(FILE *log)
{
	static const char words[] = "The requested URL returned error: ";
	long status = 0;
	char *line AUTO_FREE = NULL;
	size_t capacity = 0;
	rewind(log);
	while (getline(&line, &capacity, log) > 0) {
		if (getenv(DEBUGINFOD_VERBOSE_ENV_VAR))
			fputs(line, stderr);
		const char *found = strstr(line, words);
		if (found)
			status = strtol(found + strlen(words), NULL, 10);
	}
	return status == HTTP_NOT_FOUND ? 0 : status;
}

/* Returns 0, or an error number. */
static int ask_server(struct transfer *transfer, const struct buffer *policy, const char *url,
		      const char *build_id, char **path)
{
	void *library = transfer->library;
	char *words AUTO_FREE = string_printf("%s%s", (const char *)policy->bytes ?: "", url);
	FILE *log AUTO_FCLOSE = fdopen(memfd_create("debuginfod", MFD_CLOEXEC), "r");
	if (!words || !log || policy->failed || setenv(DEBUGINFOD_URLS_ENV_VAR, words, true) != 0)
		return ENOMEM;
	debuginfod_client *client = LIBRARY_CALL(library, debuginfod_begin)();
	if (!client)
		return ENOMEM;
	LIBRARY_CALL(library, debuginfod_set_user_data)(client, transfer);
	LIBRARY_CALL(library, debuginfod_set_progressfn)(client, watch_transfer);
	LIBRARY_CALL(library, debuginfod_set_verbose_fd)(client, fileno(log));
	int descriptor AUTO_CLOSE = LIBRARY_CALL(library, debuginfod_find_debuginfo)(
		client, (const unsigned char *)build_id, 0, path);
	LIBRARY_CALL(library, debuginfod_end)(client);
	transfer->http_error = read_http_error(log);
	return descriptor >= 0 ? 0 : -descriptor;
}

/*
 * The library can limit only the time of a whole request. So one that has been answered, and is
 * still under way at the limit, is made again without it.
 */
static int ask_with_patience(struct transfer *transfer, const struct buffer *policy,
			     const char *url, const char *build_id, char **path)
{
	bool is_limited =
		!getenv(MAXTIME) &&
		setenv(MAXTIME, getenv(DEBUGINFOD_TIMEOUT_ENV_VAR) ?: DEFAULT_PATIENCE, true) == 0;
	int number = ask_server(transfer, policy, url, build_id, path);
	if (!is_limited)
		return number;
	unsetenv(MAXTIME);
	return number == ETIME && transfer->answered
		       ? ask_server(transfer, policy, url, build_id, path)
		       : number;
}

static void warn_of_server(struct buffer *warnings, const char *url,
			   const struct transfer *transfer, int number)
{
	buffer_printf(warnings, "the debuginfod server %s was left out: ", url);
	if (number == ENOENT)
		buffer_printf(warnings, "it answered with HTTP status %ld", transfer->http_error);
	else if (number == ETIME)
		buffer_printf(warnings, "it did not answer in time; set DEBUGINFOD_TIMEOUT to the "
					"seconds to wait");
	else
		buffer_printf(warnings, "%s", strerror(number));
	buffer_put_byte(warnings, 0);
}

static char *ask_servers(struct servers *servers, char *urls, const char *build_id,
			 const char *cached)
{
	/*
	 * The servers are asked one by one, to tell which one fails. libdebuginfod caches a miss as
	 * an empty file, even after a request that was broken off, and then asks no server for ten
	 * minutes. So that file is removed until every server has really answered.
	 */
	bool missed_before = size_of(cached) == 0;
	bool complete = true;
	struct buffer policy CLEANUP(buffer_deinit) = { 0 };
	char *rest = NULL;
	const char *url = strtok_r(urls, " ", &rest);
	for (unsigned index = 0; url && index < 64; index++, url = strtok_r(NULL, " ", &rest)) {
		/* Such a word says how signatures are checked for the servers after it. */
		if (starts_with(url, "ima:")) {
			buffer_printf(&policy, "%s ", url);
			continue;
		}
		if (servers->failed >> index & 1) {
			complete = false;
			continue;
		}
		struct transfer transfer = { .library = client_library_load() };
		if (!transfer.library) {
			servers->failed = UINT64_MAX;
			buffer_printf(&servers->warnings, "%s%c", client_library_advice, 0);
			return NULL;
		}
		if (index && !missed_before && size_of(cached) == 0)
			unlink(cached);
		char *path = NULL;
		int number = ask_with_patience(&transfer, &policy, url, build_id, &path);
		if (!number)
			return path;
		if (number != ENOENT || transfer.http_error) {
			servers->failed |= UINT64_C(1) << index;
			warn_of_server(&servers->warnings, url, &transfer, number);
			complete = false;
		}
	}
	if (!complete && !missed_before && size_of(cached) == 0)
		unlink(cached);
	return NULL;
}

char *servers_fetch(struct servers *servers, const char *build_id)
{
	const char *setting = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!setting || !setting[0])
		return NULL;
	char cached[PATH_MAX];
	cache_path(build_id, cached);
	if (size_of(cached) > 0)
		return strdup(cached);

	/*
	 * A request cannot be broken off during its DNS lookup, so the resolver gets one attempt.
	 */
	if (!getenv(DEBUGINFOD_TIMEOUT_ENV_VAR))
		setenv("RES_OPTIONS", "attempts:1", false);
	char *saved AUTO_FREE = strdup(setting);
	char *urls AUTO_FREE = strdup(setting);
	if (!saved || !urls)
		return NULL;
	char *path = ask_servers(servers, urls, build_id, cached);
	setenv(DEBUGINFOD_URLS_ENV_VAR, saved, true);
	return path;
}
