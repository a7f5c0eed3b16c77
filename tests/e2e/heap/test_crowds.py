"""Under the agent, thousands of threads and processes finish, and each is recorded or named."""
import re
import signal
from pathlib import Path

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.heap import each_agent, assert_exact
from support.needs import WITHOUT_CAPABILITIES
from support.processes import finish, read_while_stopped, resume, started, wait_until
from support.reports import by_function, leaks, replay
from support.targets import built

CROWDS = built("crowds")
# With CAP_SYS_RESOURCE, descriptors in flight have no limit.
FEW_DESCRIPTORS = [*WITHOUT_CAPABILITIES, "prlimit", "--nofile=1024"]


def allocations_in_churn(trace):
    lines = reel("folded", trace, "--of", "allocations").stdout.splitlines()
    return sum(int(line.split()[-1]) for line in lines if ";churn " in line)


def run_while_stopped(recorder):
    assert recorder.stdout.readline() == "ready\n"
    assert read_while_stopped(recorder) == "done\n"
    return finish(recorder)[1]


@pytest.mark.parametrize("kind, count", [("threads", 2000), ("workers", 300)])
@each_agent
def test_busy_crowd_loses_nothing(tmp_path, via, kind, count):
    trace = tmp_path / "trace.reel"
    result = run(*WITHOUT_CAPABILITIES, RECORD, "-o", trace, "--via", via, "--", CROWDS, kind,
                 count, 3000000)
    assert_exact(trace, result.stderr, count)
    assert allocations_in_churn(trace) == 3000000


def test_threads_that_wait_for_a_stopped_recorder_count_what_they_lose(tmp_path):
    events = []
    for name in ("running", "stopped"):
        trace = tmp_path / f"{name}.reel"
        with started(RECORD, "-o", trace, "--buffer-size=64K", "--", CROWDS, "threads", 1200,
                     1200000) as recorder:
            messages = (run_while_stopped(recorder) if name == "stopped" else finish(recorder)[1])
        info = reel_json("info", trace)
        events.append(sum(info["events"][kind] for kind in ("alloc", "free", "map", "unmap")) +
                      info["lost"])
    assert f"{info['lost']:,} events were lost: the recorder was stopped" in messages
    assert events[0] == events[1]


def has_stopped_recording(pid):
    """Reads `closed` in struct preload_memory."""
    [start] = re.findall(r"^(\w+)-\w+ rw-s 0+ .*memfd:reel-heap",
                         Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(int(start, 16) + 8)
        return memory.read(4) != bytes(4)


def test_threads_run_on_and_stop_recording_once_the_recorder_is_dead(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--buffer-size=64K", "--", CROWDS, "threads", 1200,
                 1200000) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        pid = wait_until(lambda: replay(trace, "--event", "exec"), "it is known")[0]["pid"]
        assert not has_stopped_recording(pid)
        recorder.kill()
        resume(recorder)
        assert recorder.stdout.readline() == "done\n"
        assert has_stopped_recording(pid)
        assert float(finish(recorder, -signal.SIGKILL)[0]) > 0


@each_agent
def test_burst_of_4096_forks_is_recorded_or_named(tmp_path, via):
    trace = tmp_path / "trace.reel"
    run(*FEW_DESCRIPTORS, RECORD, "-o", trace, "--via", via, "--", CROWDS, "tree", 4096)
    report = leaks(trace)
    is_named = any("the heap of crowds is unseen" in warning for warning in report["warnings"])
    assert not any(site["stack_cut"] for site in report["sites"])
    assert (by_function(report)["leak"] == (777 * 4096, 4096)) != is_named


def test_children_of_a_stopped_recorder_are_counted_and_leave_descriptors_to_send(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(*FEW_DESCRIPTORS, RECORD, "-o", trace, "--", CROWDS, "series", 1500) as recorder:
        messages = run_while_stopped(recorder)
    report = leaks(trace)
    for text in (messages, "\n".join(report["warnings"])):
        [unseen] = re.findall(r"([\d,]+) processes of crowds went unseen.*recorder was stopped",
                              text)
        assert int(unseen.replace(",", "")) + by_function(report)["leak"][1] == 1500
