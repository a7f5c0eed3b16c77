#include "recorder/cli/check.h"

#include <bpf/btf.h>
#include <linux/capability.h>
#include <string.h>

#include "recorder/kernel/features.h"
#include "recorder/session/recorder.h"
#include "recorder/sources/counters/counter_set.h"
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

static struct error *describe_trial(struct recorder *recorder, struct options *options,
				    struct finding *finding)
{
	struct recording *recording = &recorder->recording;
	const struct catalog *catalog = &recording->catalog;
	if (options->sources & SOURCE_COUNTERS) {
		/* Without a list of its own, it tries the usual ones and says nothing. */
		struct counter_set usual;
		options->counter_lists.count = 0;
		TRY(counter_set_init(&usual, recording));
	}
	const struct trace_header *header = &recording->header;
	add_detail(finding, "samples ", catalog_string(catalog, header->cpu_event));
	add_detail(finding, "has ", catalog_string(catalog, header->counters));
	add_detail(finding, "lacks ", catalog_string(catalog, header->unavailable_counters));
	MAP_FOR_EACH(entry, &recording->warnings)
		add_detail(finding, "", catalog_string(catalog, entry->key));
	return NULL;
}

/* Sets up a real recorder with this option, as far as that goes without a target. */
static struct error *try_option(char *option, struct finding *finding)
{
	char *const arguments[] = { "reel-record", "--check", "-o", "/dev/null", option, NULL };
	struct options options CLEANUP(options_deinit);
	TRY(options_parse(&options, arguments));
	struct recorder recorder;
	struct error *error = recorder_init(&recorder, &options);
	error = error ?: sources_check(&recorder.sources);
	error = error ?: describe_trial(&recorder, &options, finding);
	recorder_deinit(&recorder);
	close_at_exit(&recorder.signals);
	return error;
}

static void check_option(const char *what, char *option, struct finding *finding)
{
	finding->refusal = try_option(option, finding);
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
	check_option("--heap --via uprobe", "--via=uprobe", &uprobes);
	check_option("--cpu", "--cpu", &cpu);
	check_option("--kmem", "--kmem", &kmem);
	check_option("--counters", "--counters=task-clock", &counters);
	print_finding("--count user:", counters.refusal ? &counters : &uprobes);
	check_kernel_counting(&counters);
	check_other_users();
}
