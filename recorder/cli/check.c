#include "recorder/cli/check.h"

#include <bpf/btf.h>
#include <linux/capability.h>
#include <string.h>

#include "recorder/kernel/features.h"
#include "recorder/session/session.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/system/user.h"

/* What one trial found. */
struct finding {
	struct error *refusal;
	struct buffer details;
};

static void finding_deinit(struct finding *finding)
{
	error_destroy(finding->refusal);
	buffer_deinit(&finding->details);
}

static void print_verdict(const char *what, const char *verdict, const char *text)
{
	printf("%-24s%-*s%s\n", what, text[0] ? 7 : 0, verdict, text);
}

static void print_row(const char *what, bool allowed, const char *text)
{
	print_verdict(what, allowed ? "yes" : "no", text);
}

static void print_finding(const char *what, const struct finding *finding)
{
	print_row(what, !finding->refusal,
		  finding->refusal ? error_message(finding->refusal)
				   : (const char *)finding->details.bytes ?: "");
}

static void add_detail(struct finding *finding, const char *lead, const char *lines)
{
	if (!lines[0])
		return;
	buffer_printf(&finding->details, "%s%s", finding->details.size ? "; " : "", lead);
	for (; *lines; lines++)
		buffer_printf(&finding->details, *lines == '\n' ? ", " : "%c", *lines);
}

static void describe_trial(const struct pipeline *pipeline, struct finding *finding)
{
	const struct catalog *catalog = &pipeline->catalog;
	const struct trace_header *header = &pipeline->header;
	add_detail(finding, "samples ", catalog_string(catalog, header->cpu_event));
	add_detail(finding, "has ", catalog_string(catalog, header->counters));
	add_detail(finding, "lacks ", catalog_string(catalog, header->unavailable_counters));
	MAP_FOR_EACH(entry, &pipeline->warnings)
		add_detail(finding, "", catalog_string(catalog, entry->key));
}

/* Sets up a real session with this source, as far as that goes without a target. */
static void check_source(const char *what, enum source source, struct finding *finding)
{
	const struct record_config config = { .sources = source,
					      .cpu.frequency = CPU_DEFAULT_FREQUENCY };
	struct session session;
	finding->refusal = session_init(&session, &config) ?: session_try(&session);
	if (!finding->refusal)
		describe_trial(&session.pipeline, finding);
	session_deinit(&session);
	close_if_open(&session.signals);
	print_finding(what, finding);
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

static void check_kernel_counting(const struct finding *counters)
{
	if (counters->refusal) {
		print_finding("--count kernel:", counters);
		print_finding("--count bpf:", counters);
		return;
	}
	struct btf *types = btf__load_vmlinux_btf();
	bool fentry = types && kernel_allows_fentry(types, "vfs_read");
	btf__free(types);
	const char *by_kprobes =
		kernel_has_kprobes() ? "through kprobes, since this kernel refuses fentry programs"
				     : "this kernel refuses fentry programs and has no kprobes: it "
				       "takes one that allows either";
	struct error *switched_off AUTO_ERROR = kernel_check_function_hooks();
	if (switched_off)
		print_row("--count kernel:", false, error_message(switched_off));
	else
		print_row("--count kernel:", fentry || kernel_has_kprobes(),
			  fentry ? "through fentry" : by_kprobes);

	bool admin = has_capability(CAP_SYS_ADMIN);
	const char *by_fentry = admin ? "" : "finding a loaded program takes root or CAP_SYS_ADMIN";
	print_row("--count bpf:", fentry && admin,
		  fentry ? by_fentry
			 : "this kernel refuses fentry programs: it takes one that allows them");
}

/* To be sure would take trying somebody's process. */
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
	struct finding uprobes CLEANUP(finding_deinit) = { 0 };
	struct finding cpu CLEANUP(finding_deinit) = { 0 };
	struct finding kmem CLEANUP(finding_deinit) = { 0 };
	struct finding counters CLEANUP(finding_deinit) = { 0 };
	check_preload();
	check_source("--heap --via uprobe", SOURCE_HEAP, &uprobes);
	check_source("--cpu", SOURCE_CPU, &cpu);
	check_source("--kmem", SOURCE_KMEM, &kmem);
	check_source("--counters", SOURCE_COUNTERS, &counters);
	print_finding("--count user:", counters.refusal ? &counters : &uprobes);
	check_kernel_counting(&counters);
	check_other_users();
}
