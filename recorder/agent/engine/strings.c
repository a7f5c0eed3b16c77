/*
 * The string functions that the agent and its compiler call. They are the agent's own, since a
 * target may have no C library, or may replace these functions with ones that allocate.
 */
#include <stddef.h>

#include "recorder/agent/machine.h"

/* <string.h> would make them visible to the target. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void *memcpy(void *to, const void *from, size_t size)
{
	copy_upwards(to, from, size);
	return to;
}

void *mempcpy(void *to, const void *from, size_t size)
{
	return (char *)memcpy(to, from, size) + size;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	while (size--)
		((char *)to)[size] = ((const char *)from)[size];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	fill_bytes(to, byte, size);
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	for (const unsigned char *one = left, *other = right; size--; one++, other++) {
		if (*one != *other)
			return *one - *other;
	}
	return 0;
}

void *memchr(const void *bytes, int byte, size_t size)
{
	for (const char *at = bytes; size--; at++) {
		if (*at == (char)byte)
			return (void *)at;
	}
	return NULL;
}

size_t strlen(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}

int strncmp(const char *left, const char *right, size_t most)
{
	for (; most--; left++, right++) {
		if (*left != *right || !*left)
			return (unsigned char)*left - (unsigned char)*right;
	}
	return 0;
}

int strcmp(const char *left, const char *right)
{
	return strncmp(left, right, SIZE_MAX);
}

char *strchr(const char *text, int character)
{
	for (; *text != (char)character; text++) {
		if (!*text)
			return NULL;
	}
	return (char *)text;
}

char *strstr(const char *text, const char *part)
{
	for (size_t length = strlen(part); strncmp(text, part, length) != 0; text++) {
		if (!*text)
			return NULL;
	}
	return (char *)text;
}

size_t strspn(const char *text, const char *accepted)
{
	size_t length = 0;
	while (text[length] && strchr(accepted, text[length]))
		length++;
	return length;
}

size_t strcspn(const char *text, const char *rejected)
{
	size_t length = 0;
	while (!strchr(rejected, text[length]))
		length++;
	return length;
}

char *stpcpy(char *to, const char *from)
{
	return (char *)mempcpy(to, from, strlen(from) + 1) - 1;
}

char *strcpy(char *to, const char *from)
{
	stpcpy(to, from);
	return to;
}

char *strncpy(char *to, const char *from, size_t size)
{
	const char *end = memchr(from, '\0', size);
	return memcpy(memset(to, 0, size), from, end ? (size_t)(end - from) : size);
}
