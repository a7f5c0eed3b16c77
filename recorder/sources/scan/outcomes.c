#include "recorder/sources/scan/outcomes.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "common/hash.h"
#include "common/units.h"
#include "recorder/system/messages.h"
#include "recorder/system/path_text.h"

enum { MOST_WARNINGS = 10 };

void outcomes_deinit(struct outcomes *outcomes)
{
	map_deinit(&outcomes->said);
}

/* The trace has every case, so the terminal gets each cause once. */
static bool is_news(struct outcomes *outcomes, const char *cause)
{
	uint64_t hash = hash_bytes(cause, strlen(cause));
	if (map_find(&outcomes->said, hash) || outcomes->said.count >= MOST_WARNINGS)
		return false;
	error_destroy(map_set(&outcomes->said, hash, 0));
	return true;
}

struct error *outcomes_add_scan(struct outcomes *outcomes, struct process *process,
				const struct job *job)
{
	const struct error *failure = job->analysis.blocks.walk_failure;
	const char *runtime = job->subject.modules.hiding_runtime;
	if (failure && job->analysis.blocks.is_partial && error_number(failure) != ENOENT &&
	    is_news(outcomes, error_message(failure)))
		say("warning: only the recorded blocks of process %u are scanned: %s", process->pid,
		    error_message(failure));
	if (runtime && is_news(outcomes, runtime))
		say("warning: process %u runs %s, which hides pointers from a scan: blocks that it "
		    "holds may be called lost, and its own heap is not looked into",
		    process->pid, runtime);
	outcomes->processes->pipeline->scans++;
	return records_write_scan(outcomes->processes, process, job->heading, &job->subject,
				  &job->analysis);
}

struct error *outcomes_add_refusal(struct outcomes *outcomes, const struct process *process,
				   enum scan_occasion occasion, const char *reason)
{
	struct pipeline *pipeline = outcomes->processes->pipeline;
	const struct catalog *catalog = &pipeline->catalog;
	if (is_news(outcomes, reason))
		say("warning: process %u (%s) is not scanned: %s", process->pid,
		    catalog_string(catalog, catalog_thread(catalog, process->main_thread)->name),
		    reason);
	else
		outcomes->unsaid++;
	return records_write_refusal(pipeline, process, occasion, reason);
}

static const char *find_hiding_runtime(const struct process *process)
{
	const char *runtime = NULL;
	VECTOR_FOR_EACH(region, &process->space.regions)
		runtime = runtime ?: region->binary ? name_hiding_runtime(region->binary) : NULL;
	return runtime;
}

/* Of those that can end a process. glibc has sigabbrev_np only from 2.32 on. */
static const char *name_signal(int signal)
{
#define NAME(name) [SIG##name] = #name
	static const char *const names[NSIG] = {
		NAME(HUP),    NAME(INT),  NAME(QUIT), NAME(ILL),    NAME(TRAP), NAME(ABRT),
		NAME(BUS),    NAME(FPE),  NAME(KILL), NAME(USR1),   NAME(SEGV), NAME(USR2),
		NAME(PIPE),   NAME(ALRM), NAME(TERM), NAME(STKFLT), NAME(XCPU), NAME(XFSZ),
		NAME(VTALRM), NAME(PROF), NAME(POLL), NAME(PWR),    NAME(SYS),
	};
	return (signal < NSIG ? names[signal] : NULL) ?: "RT";
}

static struct path_text explain_end(const struct process *process)
{
	int signal = process->exit_known && WIFSIGNALED(process->exit_status)
			     ? WTERMSIG(process->exit_status)
			     : 0;
	bool can_be_caught =
		signal == SIGHUP || signal == SIGINT || signal == SIGPIPE || signal == SIGTERM;
	if (signal)
		return path_printf("SIG%s ended it, and no scan came before that; give --scan an "
				   "interval%s",
				   name_signal(signal),
				   can_be_caught ? ", or start it with --via preload" : "");
	const char *runtime = find_hiding_runtime(process);
	if (runtime)
		return path_printf(
			"it runs %s, which ends without waiting for a scan, and would hide "
			"pointers from one",
			runtime);
	return path_printf(
		"it ended in a way that waits for no scan, or before the agent was in it; "
		"give --scan an interval");
}

/* A fork that has allocated nothing, as a shell's before its exec, has nothing to be judged. */
static bool may_have_blocks(const struct pipeline *pipeline, const struct process *process)
{
	const struct live_owner *owner =
		live_owner_of(&pipeline->live->spaces[SPACE_HEAP], process->image);
	return (owner && owner->blocks.count) || pipeline->header.sample_interval ||
	       catalog_image(&pipeline->catalog, process->image)->origin == IMAGE_ATTACHED;
}

struct error *outcomes_add_omission(struct outcomes *outcomes, const struct process *process)
{
	struct pipeline *pipeline = outcomes->processes->pipeline;
	TRY(order_release(&pipeline->order, pipeline->order.released_time));
	if (!may_have_blocks(pipeline, process))
		return NULL;
	return process_is_running(process)
		       ? outcomes_add_refusal(outcomes, process, SCAN_WHILE_RUNNING,
					      "the recording ended before its turn")
		       : outcomes_add_refusal(outcomes, process, SCAN_AT_EXIT,
					      explain_end(process).text);
}

void outcomes_sum_up(const struct outcomes *outcomes)
{
	if (outcomes->unsaid)
		say("warning: %s not made either; reel info sums them up",
		    outcomes->unsaid == 1
			    ? "1 more scan was"
			    : path_printf("%s more scans were", format_count(outcomes->unsaid).text)
				      .text);
}
