"""Sources, targets and kinds of output together: each must give what it gives alone."""
import os
import signal
from pathlib import Path

import pytest

from support import ageing
from support.ageing import run_phases
from support.counters import by_name, calls, count
from support.harness import RECORD, record, reel_json, run
from support.heap import each_path, room_for
from support.needs import needs_root
from support.processes import attached, finish, resume, started, stop, wait_until
from support.reports import by_function, functions, leaks, replay
from support.targets import built

pytestmark = needs_root


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


ALL_SOURCES = ["--heap", "--kmem", "--cpu=4999", "--counters=task-clock,page-faults",
               *count("leak_in_phase")]
PHASES = 6


def record_ageing(trace, target, options):
    if target != "process":
        assert record(trace, "--via", target, *options, "--", *ageing.command(),
                      input="x" * PHASES).stdout.count("done") == PHASES
        return
    with started(*ageing.command()) as process:
        process.stdout.readline()
        with attached(trace, process.pid, *options) as recorder:
            run_phases(process, PHASES)
            finish(process)
            finish(recorder)


@pytest.mark.parametrize("target", ["preload", "uprobe", "process"])
@pytest.mark.parametrize("output", [[], ["--rotate=24K"], ["--keep=24KiB", "--buffer=perf"]],
                         ids=str)
def test_all_sources_into_each_kind_of_output(trace, target, output):
    record_ageing(trace, target, [*ALL_SOURCES, *room_for(PHASES * ageing.ROUNDS), *output])
    files = sorted(trace.parent.glob("*.reel"))
    assert (len(files) > 1) == ("--rotate=24K" in output)
    about = reel_json("info", *files)
    assert about["complete"] and not about["gaps"] and about["processes"][0]["status"] == 0
    assert about["events"]["cpu_sample"]
    # Counters and kernel events follow the exit, and may start one more file.
    [with_exit] = [file for file in files if replay(file, "--event", "exit")]
    assert by_function(leaks(with_exit), "ageing")["leak_in_phase"] == (50 * PHASES, PHASES)
    [function] = reel_json("counters", *files)["functions"]
    if "--keep=24KiB" in output:
        assert about["from_ns"] > 0 and 0 < function["calls"] < PHASES
    else:
        assert calls(function) == (PHASES, 0) and about["events"]["kernel_alloc"]
        assert about["events"]["free"] == PHASES * ageing.ROUNDS


@pytest.mark.parametrize("source", ["--cpu", "--kmem"])
def test_the_kernels_symbols_are_read_before_the_recording_begins(trace, tmp_path, source):
    """Reading them takes long enough for a busy target to overflow a buffer."""
    log = tmp_path / "calls"
    with started("cat") as idle, attached(trace, idle.pid, source, prefix=[
            "strace", "-y", "-s20", "-e", "trace=read,write", "-o", log]) as recorder:
        finish(idle)
        finish(recorder)
    before, _ = log.read_text().split('"reel-record: recordi')
    assert '</proc/kallsyms>, "", ' in before


def test_kernel_memory_of_running_processes_and_their_children_alone(trace):
    script = f"read go; {built('kernel_objects')}; true"
    with started("sh", "-c", script) as first, started("sh", "-c", script) as second, \
            started("sh", "-c", script) as bystander, \
            attached(trace, f"{first.pid},{second.pid}", "--kmem") as recorder:
        for process in (first, second, bystander):
            resume(process)
            assert "done\n" in process.stdout
        recorder.terminate()
        finish(recorder)
    assert [site["blocks"] for site in leaks(trace)["sites"]
            if functions(site)[0] == "do_eventfd"] in ([400, 400], [800])


def test_no_source_runs_on_while_late_kernel_frees_are_awaited(trace, tmp_path):
    """That wait begins with a membarrier, and the counters' last reading must come before it."""
    log = tmp_path / "calls"
    with started(built("hot_spots"), 600000) as target:
        run("strace", "-y", "-e", "trace=read,membarrier", "-o", log, RECORD, "-o", trace, "--kmem",
            "--counters=task-clock", "-d", "100ms", "-p", target.pid)
    before, after = log.read_text().split("membarrier(MEMBARRIER_CMD_GLOBAL", 1)
    assert "[perf_event]" in before and "[perf_event]" not in after


@each_path
def test_recording_the_heap_adds_no_calls_of_the_allocator(trace, via):
    record(trace, "--heap", "--via", via, *count("malloc", "free"), "--", built("leak"))
    found = by_name(trace)
    assert (calls(found["malloc"]), calls(found["free"])) == ((2000, 0), (1000, 0))


STORM = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void start_child(char **command)
{
    if (fork() == 0)
        execv(command[0], command);
}

int main(int count, char **arguments)
{
    setbuf(stdout, NULL);
    puts("ready");
    getchar();
    for (int child = 0; child < 17000; child++) {
        if (child == 14000)
            start_child(arguments + 1);
        pid_t pid = vfork();
        if (pid == 0)
            _exit(0);
        waitpid(pid, NULL, 0);
    }
    puts("done");
    getchar();
    start_child(arguments + 1);
    getchar();
}
"""


def test_children_are_recorded_during_and_after_a_storm_of_forks(trace, tmp_path):
    """The storm overflows the records of forks, and then the kernel's list of traced processes."""
    def sampled():
        return {event["pid"] for event in replay(trace, "--event", "cpu_sample")
                if event["command"] == "hot_spots"}

    run("cc", "-x", "c", "-", "-o", tmp_path / "storm", input=STORM)
    # Pids of its own are not taken, and so taken off that list, by the rest of the machine.
    with started("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", RECORD, "-o", trace,
                 "--cpu=997", "taskset", "-c", min(os.sched_getaffinity(0)), tmp_path / "storm",
                 "/usr/bin/nice", "-n", 19, built("hot_spots"), 60000) as job:
        job.stdout.readline()
        recorder = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
        wait_until(trace.exists, "the trace has begun")
        stop(recorder)
        run_phases(job)
        os.kill(recorder, signal.SIGCONT)
        wait_until(sampled, "the child from the storm is sampled")
        resume(job)
        wait_until(lambda: len(sampled()) == 2, "the later child is")
        assert "more than 16,384 processes" in finish(job)[1]
    assert "faster than the recorder could follow" in str(reel_json("info", trace)["gaps"])
