#include "analyzer/symbols/runtime_names.h"

#include <string.h>

#include "common/starts_with.h"

bool is_go_runtime(const char *name)
{
	static const char *const starts[] = {
		"runtime.",  "runtime/", "internal/runtime/",
		"_cgo_",     "x_cgo_",	 "_cgoexp_",
		"crosscall", "_rt0_",	 NULL,
	};
	/* cgo puts these into the package that imports "C". */
	static const char *const glue[] = { "_Cfunc_", "_C2func_", "_cgo_", "_cgoexp_", NULL };

	const char *base = strrchr(name, '.');
	if (base && strcmp(base, ".abi0") == 0)
		base = memrchr(name, '.', base - name);
	return starts_with_any(name, starts) || (base && starts_with_any(base + 1, glue));
}

bool is_virtual_machine(const char *file_name)
{
	static const char *const starts[] = { "libjvm.so", "libjava.so", "libnio.so", "libnet.so",
					      "libzip.so", "libnode.so", NULL };
	return starts_with_any(file_name, starts) || strcmp(file_name, "node") == 0 ||
	       strcmp(file_name, "nodejs") == 0;
}

bool is_interpreter(const char *name)
{
	return strcmp(name, "Interpreter") == 0 || strstr(name, "InterpreterEntryTrampoline");
}

bool is_interpreted_script(const char *symbol)
{
	static const char *const starts[] = { "JS:~", "InterpretedFunction:", NULL };
	return starts_with_any(symbol, starts);
}

bool is_jdk_native(const char *name)
{
	static const char *const starts[] = { "Java_java_",
					      "Java_javax_",
					      "Java_jdk_",
					      "Java_sun_",
					      "Java_com_sun_management_",
					      "Java_com_sun_java_",
					      NULL };
	return starts_with_any(name, starts) && !strstr(name, "NativeLibrar");
}

bool serves_interpreter(const char *name)
{
	return starts_with(name, "InterpreterRuntime::") || starts_with(name, "SharedRuntime::");
}

enum jit_code jit_code_of(const char *name)
{
	static const char *const scripts[] = { "JS:", "Script:", "Eval:", NULL };
	static const char *const builtins[] = { "Builtin:", "BytecodeHandler:", NULL };
	static const char *const packages[] = {
		"java.", "javax.", "jdk.", "sun.", "com.sun.", NULL
	};

	if (starts_with_any(name, scripts))
		return strstr(name, " node:") ? JIT_OF_RUNTIME : JIT_OF_PROGRAM;
	if (starts_with_any(name, builtins))
		return JIT_OF_RUNTIME;
	/* HotSpot writes "RESULT CLASS.METHOD(PARAMETERS)". */
	const char *method = strchr(name, ' ');
	size_t length = method ? strcspn(++method, " (") : 0;
	if (!length || method[length] != '(' || !memchr(method, '.', length))
		return JIT_OTHER;
	return starts_with_any(method, packages) ? JIT_OF_RUNTIME : JIT_OF_PROGRAM;
}
