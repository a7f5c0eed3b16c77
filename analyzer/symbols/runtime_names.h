/* Tells the frames of Go's, Java's and JavaScript's runtimes from those of their programs. */
#pragma once

#include <stdbool.h>

/* A function of Go's runtime, or one that cgo has generated, on either side. */
bool is_go_runtime(const char *name);

/* node, or one of the JDK's own libraries. */
bool is_virtual_machine(const char *file_name);

/* A frame that stands for whichever function HotSpot or V8 is interpreting. */
bool is_interpreter(const char *name);

/* The name, before its tier is dropped, of an interpreted function's own frame in V8. */
bool is_interpreted_script(const char *symbol);

/* The C function of one of the JDK's native methods, unless that runs a library of the program. */
bool is_jdk_native(const char *name);

/* An entry into the JVM for the interpreter's own needs. Other calls are of native methods. */
bool serves_interpreter(const char *name);

enum jit_code {
	JIT_OTHER,
	JIT_OF_RUNTIME, /* the standard library of Java or node, or one of V8's builtins */
	JIT_OF_PROGRAM, /* any other Java method or JavaScript function */
};

/* Takes a name from a perf map. */
enum jit_code jit_code_of(const char *name);
