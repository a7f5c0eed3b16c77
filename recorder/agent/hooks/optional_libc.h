/* What the hooks use of the C library if it has them. Each address is NULL if it does not. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* Before glibc 2.34, these are there only if the program starts with libdl or libpthread. */
#pragma weak dlclose
#pragma weak dlerror
#pragma weak dlsym
#pragma weak pthread_attr_getdetachstate
#pragma weak pthread_attr_getstack
#pragma weak pthread_key_create
#pragma weak pthread_setspecific

/* The session does not start without this, which came with glibc 2.16. */
#pragma weak getauxval

/* Only glibc has these. __libc_stack_end points at the count of arguments. */
#pragma weak on_exit
#pragma weak _r_debug
extern __attribute__((weak)) void *__libc_stack_end;
extern __attribute__((weak)) char __libc_single_threaded;
__attribute__((weak)) int __cxa_at_quick_exit(void (*handler)(void *), void *module);
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
					    void (*child)(void), void *module);

/* Only musl exports these. */
#pragma weak pthread_atfork
extern __attribute__((weak)) struct r_debug *_dl_debug_addr;

/* From glibc 2.35. Older headers lack the structure. */
struct found_object {
	uint64_t flags;
	void *start;
	void *end;
	struct link_map *map;
	uint64_t rest[12];
};

__attribute__((weak)) int find_object(const void *address,
				      struct found_object *found) __asm__("_dl_find_object");
