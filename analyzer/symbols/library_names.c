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

static bool starts_with_any(const char *text, const char *const *starts)
{
	for (; *starts; starts++) {
		if (starts_with(text, *starts))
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
	static const char *const folders[] = { "/include/c++/",
					       "/rustc/",
					       "/rust/deps/",
					       "/rustlib/src/",
					       "/usr/src/rustc-",
					       "/hashbrown-",
					       "/libstdc++-v3/",
					       "/x86_64-linux-gnu/c++/",
					       "/x86_64-linux-gnu/bits/",
					       NULL };

	for (const char *const *folder = folders; *folder; folder++) {
		if (strstr(path, *folder))
			return true;
	}
	return false;
}

bool is_runtime_module(const char *file_name)
{
	static const char *const starts[] = {
		"libc.",    "libc-2.",	   "libc.musl",	  "ld-",	 "libpthread", "libdl.",
		"libdl-2.", "libstdc++.",  "libc++",	  "libgcc_s.",	 "libstd-",    "libresolv",
		"libnss_",  "libjemalloc", "libtcmalloc", "libmimalloc", NULL,
	};
	return starts_with_any(file_name, starts);
}

bool is_libc_entry(const char *name)
{
	static const char entries[] =
		" strdup strndup wcsdup asprintf vasprintf asprintf_chk vasprintf_chk getline "
		"getdelim"
		" fopen fopen64 IO_new_fopen fopen_internal fdopen IO_new_fdopen popen "
		"open_memstream"
		" IO_file_doallocate opendir fdopendir scandir realpath canonicalize_file_name "
		"getcwd"
		" get_current_dir_name getaddrinfo getifaddrs regcomp glob setenv putenv tsearch"
		" backtrace_symbols iconv_open newlocale setlocale pthread_create "
		"pthread_create_2_1"
		" reallocarray cxa_allocate_exception ";

	name += starts_with(name, "__GI_") ? strlen("__GI_") : 0;
	name += strspn(name, "_");
	return is_listed(entries, name, strlen(name));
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
		"zeroed ";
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

bool is_wrapper_name(const char *name)
{
	/* Growing buffers and strings, which to their libraries are what std::string is to C++. */
	static const char *const families[] = {
		"sdsnew",     "_sdsnew",       "sdsdup",       "sdscat",
		"sdsempty",   "sdsMakeRoom",   "_sdsMakeRoom", "g_string_",
		"ngx_array_", "ngx_list_push", "_obstack_",    NULL,
	};
	enum { LONGEST_LIBRARY_PREFIX = 3 };

	struct name_path path = name_path_of(name);
	const char *end = path.start + path.length;
	const char *at = path.start;
	for (const char *colons = at; (colons = memmem(colons, end - colons, "::", 2));)
		at = colons += 2;
	if (starts_with_any(at, families) || starts_with(at, "operator new"))
		return true;
	end = memchr(at, '.', end - at) ?: end;

	struct word word;
	enum word_kind strongest = WORD_OTHER;
	size_t prefix_length = 0;
	for (bool is_first = true; next_word(&at, end, &word); is_first = false) {
		enum word_kind kind = kind_of_word(&word);
		if (kind == WORD_OTHER && !is_first)
			return false;
		prefix_length = kind == WORD_OTHER ? word.length : prefix_length;
		strongest = kind > strongest ? kind : strongest;
	}
	return strongest == WORD_MALLOC ||
	       (strongest == WORD_ALLOC && prefix_length <= LONGEST_LIBRARY_PREFIX);
}
