#include "analyzer/symbols/library_names.h"

#include <ctype.h>
#include <string.h>

#include "common/macros.h"
#include "common/starts_with.h"

/* The lists here have a space before and after each word. */
static bool is_listed(const char *list, const char *word, size_t length)
{
	for (const char *at = list; length && (at = memmem(at, strlen(at), word, length)); at++) {
		if (at > list && at[-1] == ' ' && at[length] == ' ')
			return true;
	}
	return false;
}

struct name_path name_path_of(const char *name)
{
	const char *start = name;
	const char *at = name;
	for (int depth = 0; *at; at++) {
		if (!depth && starts_with(at, "operator") && (at == start || at[-1] == ':')) {
			at += strlen("operator");
			at += starts_with(at, "()") ? 2 : 0;
			at += strcspn(at, "(");
			break;
		}
		if (starts_with(at, "(anonymous namespace)"))
			at += strlen("(anonymous namespace");
		else if (!depth && (*at == '(' || starts_with(at, " [clone")))
			break;
		else if (!depth && *at == ' ')
			start = at + 1;
		else if (*at == '<' || *at == '{')
			depth++;
		else if (depth && (*at == '}' || (*at == '>' && at[-1] != '-')))
			depth--;
	}
	return (struct name_path){ start, at - start };
}

bool is_standard_function(const char *name)
{
	static const char *const namespaces[] = {
		"std::",       "__gnu_cxx::", "__cxxabiv1::", "operator new", "alloc::", "core::",
		"hashbrown::", "__rust_",     "__rustc::",    "__rdl_",	      "__rg_",	 NULL,
	};
	/* The program's own code is inlined into these, so without lines they stand for it. */
	static const char *const invokers[] = {
		"std::_Function_handler<",
		"std::thread::_State_impl<",
		"std::__function::__func<",
		"core::ops::function::",
		NULL,
	};

	const char *path = name_path_of(name).start;
	if (starts_with_any(path, invokers) || strstr(path, "::__rust_begin_short_backtrace"))
		return false;
	if (*path != '<')
		return starts_with_any(path, namespaces);
	/* Rust's `<Type as Trait>` is the type's, unless that is built in or generic. */
	const char *type = path + strspn(path, "<&*[(");
	type += starts_with(type, "mut ") ? strlen("mut ") : 0;
	const char *trait = strstr(type, " as ");
	if (type[strcspn(type, ":<> ")] == ':')
		return starts_with_any(type, namespaces);
	return !trait || starts_with_any(trait + strlen(" as "), namespaces);
}

bool is_standard_file(const char *path)
{
	static const char *const folders[] = { "/include/c++/",	   "/rustc/",
					       "/rust/deps/",	   "/rustlib/src/",
					       "/usr/src/rustc-",  "/hashbrown-",
					       "/libstdc++-v3/",   "-linux-gnu/c++/",
					       "-linux-gnu/bits/", NULL };

	for (const char *const *folder = folders; *folder; folder++) {
		if (strstr(path, *folder))
			return true;
	}
	return false;
}

bool is_agent_module(const char *file_name)
{
	static const char *const starts[] = { "libreel-heap.so", "memfd:reel-agent", "[reel]",
					      NULL };
	return starts_with_any(file_name, starts);
}

bool is_runtime_module(const char *file_name)
{
	static const char *const starts[] = {
		"libc.",    "libc-2.",	   "libc.musl",	  "ld-",	 "libpthread", "libdl.",
		"libdl-2.", "libstdc++.",  "libc++",	  "libgcc_s.",	 "libstd-",    "libresolv",
		"libnss_",  "libjemalloc", "libtcmalloc", "libmimalloc", NULL,
	};
	return starts_with_any(file_name, starts) || is_agent_module(file_name);
}

/* glibc has each function under several names, such as __GI__IO_new_fopen and __vasprintf_chk. */
static bool is_listed_in_libc(const char *list, const char *name)
{
	static const char *const prefixes[] = {
		"GI_", "IO_", "new_", "libc_", "isoc99_", "isoc23_"
	};
	static const char *const suffixes[] = { "_internal", "_chk", "_unlocked", "_2_1",
						"_r",	     "_l",   "64" };

	bool is_reserved = *name == '_';
	name += strspn(name, "_");
	for (size_t index = 0; is_reserved && index < ARRAY_LENGTH(prefixes); index++) {
		if (starts_with(name, prefixes[index]))
			name += strlen(prefixes[index]);
		name += strspn(name, "_");
	}
	size_t length = strcspn(name, ".@");
	for (size_t index = 0; index < ARRAY_LENGTH(suffixes); index++) {
		size_t size = strlen(suffixes[index]);
		if (length > size && starts_with(name + length - size, suffixes[index]))
			length -= size;
	}
	return is_listed(list, name, length);
}

bool is_libc_entry(const char *name)
{
	static const char entries[] =
		" strdup strndup wcsdup asprintf vasprintf getline getdelim reallocarray"
		" fopen freopen fdopen popen tmpfile fmemopen fopencookie open_memstream"
		" open_wmemstream file_doallocate wfile_doallocate setvbuf ungetc fflush fclose"
		" fputs fputc fwrite printf fprintf vfprintf snprintf vsnprintf scanf fscanf sscanf"
		" vfscanf opendir fdopendir fts_open fts_read fts_children realpath tempnam"
		" canonicalize_file_name getcwd get_current_dir_name setmntent getmntent"
		" regcomp regexec re_compile_pattern re_search re_match fnmatch wordexp"
		" getaddrinfo getnameinfo getifaddrs if_nameindex gethostbyname gethostbyname2"
		" gethostbyaddr getservbyname getservbyport getprotobyname res_init res_ninit"
		" res_query res_nquery res_search res_nsearch getpwnam getpwuid getpwent getgrnam"
		" getgrgid getgrent getgrouplist initgroups setenv putenv hcreate backtrace_symbols"
		" iconv_open newlocale duplocale setlocale bindtextdomain dcigettext strerror"
		" tzset tz_convert localtime mktime strftime syslog vsyslog sem_open timer_create"
		" pthread_create pthread_getattr_np pthread_attr_setaffinity_np pthread_setspecific"
		" posix_spawn_file_actions_addopen posix_spawn_file_actions_adddup2"
		" posix_spawn_file_actions_addclose cxa_allocate_exception ";
	return is_listed_in_libc(entries, name);
}

bool is_libc_caller(const char *name)
{
	/* A helper of theirs that allocates has to be listed too. */
	static const char callers[] = " qsort tsearch scandir scandirat scandir64_tail scandir_tail"
				      " glob glob_in_dir prefix_array ftw nftw ftw_startup ftw_dir"
				      " restore_rt ";
	return starts_with(name, "_IO_cookie_") || is_listed_in_libc(callers, name);
}

struct word {
	char text[24];
	size_t length;
};

/* Words are lower-cased, and end at anything but a letter and before a capital. */
static bool next_word(const char **at, const char *end, struct word *word)
{
	while (*at < end && !isalpha((unsigned char)**at))
		++*at;
	const char *start = *at;
	*word = (struct word){ 0 };
	for (; *at < end && isalpha((unsigned char)**at); ++*at) {
		if (*at > start && isupper((unsigned char)**at) &&
		    islower((unsigned char)(*at)[-1]))
			break;
		if (word->length < sizeof(word->text) - 1)
			word->text[word->length++] = (char)tolower((unsigned char)**at);
	}
	return word->length;
}

static bool ends_with(const struct word *word, const char *ending)
{
	return word->length >= strlen(ending) &&
	       strcmp(word->text + word->length - strlen(ending), ending) == 0;
}

/* A word like malloc says more than a plain alloc, which constructors have too. */
enum word_kind { WORD_OTHER, WORD_GENERAL, WORD_ALLOC, WORD_MALLOC };

static enum word_kind kind_of_word(const struct word *word)
{
	static const char general[] =
		" abort align aligned and arena array at block bytes checked chunk clear context"
		" create db default die extended fail fallback finish from heap huge impl internal "
		"large"
		" mem memory n nn no noprof object of oom or pool printf raw safe set size slice "
		"slow small"
		" tcache track caller try type unaligned usable vprintf with wrap wrapper x zero "
		"zeroed attempt uninitialized ";
	static const char *const endings[] = { "alloc",	   "strdup",   "strndup", "memdup",
					       "memalign", "asprintf", "mallocx" };

	if (is_listed(" alloc allocate reallocate ", word->text, word->length))
		return WORD_ALLOC;
	for (size_t index = 0; index < ARRAY_LENGTH(endings); index++) {
		if (ends_with(word, endings[index]) && !ends_with(word, "dealloc") &&
		    strcmp(word->text, "prealloc") != 0)
			return WORD_MALLOC;
	}
	return is_listed(general, word->text, word->length) ? WORD_GENERAL : WORD_OTHER;
}

/* `a::b<c>::d(e)` has the scope `b<c>` and the base `d`. */
struct name_parts {
	struct name_path scope;
	const char *base;
	const char *end;
};

static struct name_parts name_parts_of(const char *name)
{
	struct name_path path = name_path_of(name);
	struct name_parts parts = { { path.start, 0 }, path.start, path.start + path.length };
	int depth = 0;
	for (const char *at = path.start; at < parts.end; at++) {
		depth += (*at == '<') - (*at == '>');
		if (!depth && starts_with(at, "::")) {
			parts.scope = (struct name_path){ parts.base, at - parts.base };
			parts.base = ++at + 1;
		}
	}
	parts.end = memchr(parts.base, '.', parts.end - parts.base) ?: parts.end;
	return parts;
}

bool is_constructor_name(const char *name)
{
	struct name_parts parts = name_parts_of(name);
	size_t length = strcspn(parts.base, "<([");
	if (parts.scope.length && length == strcspn(parts.scope.start, "<:[") &&
	    strncmp(parts.scope.start, parts.base, length) == 0)
		return true;
	struct word word;
	while (next_word(&parts.base, parts.end, &word)) {
		if (is_listed(" new create make init open clone copy dup ", word.text, word.length))
			return true;
	}
	return false;
}

/* Whatever follows the verb in Heap::AllocateExternalBackingStore, it is the allocator's work. */
static bool is_allocators_method(struct name_parts parts)
{
	struct word word;
	if (!next_word(&parts.base, parts.end, &word) || kind_of_word(&word) < WORD_ALLOC)
		return false;
	const char *at = parts.scope.start;
	const char *end = at + MIN(parts.scope.length, strcspn(at, "<"));
	bool is_allocator = false;
	while (next_word(&at, end, &word))
		is_allocator = is_listed(" allocator arena heap ", word.text, word.length);
	return is_allocator;
}

bool is_wrapper_name(const char *name)
{
	/* Growing buffers and strings, which to their libraries are what std::string is to C++. */
	static const char *const families[] = {
		"sdsnew",      "_sdsnew",      "sdsdup",      "sdscat",		"sdsempty",
		"sdsMakeRoom", "_sdsMakeRoom", "g_string_",   "ngx_array_",	"ngx_list_push",
		"_obstack_",   "TclpAlloc",    "TclpRealloc", "TclThreadAlloc", NULL,
	};
	enum { LONGEST_LIBRARY_PREFIX = 3 };

	struct name_parts parts = name_parts_of(name);
	if (starts_with_any(parts.base, families) || starts_with(parts.base, "operator new") ||
	    is_allocators_method(parts))
		return true;

	struct word word;
	enum word_kind strongest = WORD_OTHER;
	size_t prefix_length = 0;
	for (bool is_first = true; next_word(&parts.base, parts.end, &word); is_first = false) {
		enum word_kind kind = kind_of_word(&word);
		if (kind == WORD_OTHER && !is_first)
			return false;
		prefix_length = kind == WORD_OTHER ? word.length : prefix_length;
		strongest = kind > strongest ? kind : strongest;
	}
	return strongest == WORD_MALLOC ||
	       (strongest == WORD_ALLOC && prefix_length <= LONGEST_LIBRARY_PREFIX);
}
