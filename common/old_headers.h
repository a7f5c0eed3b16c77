/* What the headers of glibc 2.31 lack. */
#pragma once

#include <elf.h>
#include <sys/mman.h>

#ifndef PT_GNU_PROPERTY
#define PT_GNU_PROPERTY 0x6474e553
#endif

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

#if !__GLIBC_PREREQ(2, 34)
int execveat(int folder, const char *path, char *const arguments[], char *const environment[],
	     int flags);
#endif
