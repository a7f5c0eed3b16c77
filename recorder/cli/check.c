#include "recorder/cli/check.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/wait.h>

#include "recorder/kernel/features.h"
#include "recorder/session/session.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/system/user.h"
#include "recorder/targets/ptrace/tracee.h"

#define TRIED_FUNCTION "vfs_read"

static void print_verdict(const char *what, const char *verdict, const char *text)
{
	printf("%-24s%-*s%s\n", what, text[0] ? 7 : 0, verdict, text);
}

static void print_row(const char *what, bool allowed, const char *text)
{
	print_verdict(what, allowed ? "yes" : "no", text);
}

static void print_outcome(const char *what, const struct error *refusal, const char *details)
{
	print_row(what, !refusal, refusal ? error_message(refusal) : details);
}

static void add_detail(struct buffer *details, const char *lead, const char *lines)
{
	if (!lines[0])
		return;
	buffer_printf(details, "%s%s", details->size ? "; " : "", lead);
	for (; *lines; lines++)
		buffer_printf(details, *lines == '\n' ? ", " : "%c", *lines);
}

static void describe_trial(const struct pipeline *pipeline, struct buffer *details)
{
	const struct catalog *catalog = &pipeline->catalog;
	const struct trace_header *header = &pipeline->header;
	add_detail(details, "samples ", catalog_string(catalog, header->cpu_event));
	add_detail(details, "has ", catalog_string(catalog, header->counters));
	add_detail(details, "lacks ", catalog_string(catalog, header->unavailable_counters));
	MAP_FOR_EACH(entry, &pipeline->warnings)
		add_detail(details, "", catalog_string(catalog, entry->key));
}

/* Sets up a real session, and returns its refusal, if any. `details` may be NULL. */
static struct error *try_config(const struct record_config *config, struct buffer *details)
{
	struct session session;
	struct error *refusal = session_init(&session, config) ?: session_try(&session);
	if (!refusal && details)
		describe_trial(&session.pipeline, details);
	session_deinit(&session);
	close_if_open(&session.signals);
	return refusal;
}

/* Tries the source and prints the outcome. Returns the refusal, if any. */
static struct error *check_source(const char *what, enum source source)
{
	const struct record_config config = { source,
					      source == SOURCE_HEAP ? VIA_UPROBE : VIA_DEFAULT,
					      .cpu.frequency = CPU_DEFAULT_FREQUENCY };
	struct buffer details CLEANUP(buffer_deinit) = { 0 };
	struct error *refusal = try_config(&config, &details);
	print_outcome(what, refusal, (const char *)details.bytes ?: "");
	return refusal;
}

/* --count has programs of its own, which --counters alone does not load. */
static struct error *try_counting(const char *function)
{
	struct record_config config = { .sources = SOURCE_COUNTERS };
	struct error *refusal = count_requests_add(&config.counters.functions, function)
					?: try_config(&config, NULL);
	count_requests_deinit(&config.counters.functions);
	return refusal;
}

static void check_preload(void)
{
	char path[PATH_MAX];
	bool found = find_preload_library(path) && access(path, R_OK) == 0;
	print_row("--heap --via preload", found,
		  found ? "for a dynamically linked command"
			: "put " PRELOAD_LIBRARY
			  " beside reel-record, or in ../lib/reel from there");
}

/* Yama, where it is built in, says who may be a tracer of what. */
static void check_injection(void)
{
	static const char what[] = "--heap --via inject";

	FILE *file AUTO_FCLOSE = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	int scope = file ? fgetc(file) - '0' : 0;
	pid_t child = fork();
	if (child == 0)
		_exit(pause());
	int failure = child < 0 ? errno : tracee_seize(child);
	if (child > 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
	if (failure)
		print_row(what, false,
			  scope == 2 ? "kernel.yama.ptrace_scope is 2: ptrace takes CAP_SYS_PTRACE"
				     : "this system does not allow ptrace");
	else if (scope == 1 && !has_capability(CAP_SYS_PTRACE))
		print_row(what, true, "for a command only, since kernel.yama.ptrace_scope is 1");
	else
		print_row(what, true, "");
}

static void check_user_counting(const struct error *no_uprobes)
{
	struct error *refusal AUTO_ERROR = try_counting("user:main");
	print_outcome("--count user:", refusal ?: no_uprobes, "");
}

static bool allows_fentry(void)
{
	struct btf *types AUTO(btf__free) = kernel_read_types();
	return types && kernel_allows_fentry(types, TRIED_FUNCTION);
}

static void check_kernel_counting(const struct error *no_counters)
{
	bool fentry = !no_counters && allows_fentry();
	struct error *refusal AUTO_ERROR = try_counting("kernel:" TRIED_FUNCTION);
	print_outcome("--count kernel:", no_counters ?: refusal,
		      fentry ? "through fentry"
			     : "through kprobes, since this kernel refuses fentry programs");

	/* A BPF program is counted by the same fentry programs, which need no ftrace there. */
	struct error *switched_off AUTO_ERROR = kernel_check_function_hooks();
	struct error *lack AUTO_ERROR = no_counters ? NULL : kernel_check_recursion_guard();
	if (no_counters || lack || (fentry && refusal && !switched_off))
		print_outcome("--count bpf:", no_counters ?: lack ?: refusal, "");
	else if (!fentry)
		print_row("--count bpf:", false,
			  "this kernel refuses fentry programs: it takes one that allows them");
	else if (!has_capability(CAP_SYS_ADMIN))
		print_row("--count bpf:", false,
			  "finding a loaded program takes root or CAP_SYS_ADMIN");
	else
		print_row("--count bpf:", true, "");
}

/* The only sure test is to attach to somebody else's process, so this goes by capabilities. */
static void check_other_users(void)
{
	static const char what[] = "other users' processes";

	if (has_capability(CAP_SYS_PTRACE))
		print_row(what, true, "");
	else
		print_verdict(
			what, has_capability(CAP_PERFMON) ? "maybe" : "no",
			"reading their mappings takes root or CAP_SYS_PTRACE; on some kernels "
			"CAP_PERFMON will do");
}

void check_machine(void)
{
	check_preload();
	check_injection();
	struct error *no_uprobes AUTO_ERROR = check_source("--heap --via uprobe", SOURCE_HEAP);
	error_destroy(check_source("--cpu", SOURCE_CPU));
	error_destroy(check_source("--off-cpu", SOURCE_OFF_CPU));
	error_destroy(check_source("--kmem", SOURCE_KMEM));
	struct error *no_counters AUTO_ERROR = check_source("--counters", SOURCE_COUNTERS);
	check_user_counting(no_uprobes);
	check_kernel_counting(no_counters);
	check_other_users();
}
