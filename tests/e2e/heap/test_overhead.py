"""What the recorder says of its cost, and --max-overhead. The benchmark judges the figures."""
import os
import re
import signal
from contextlib import contextmanager

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.heap import each_path, record_heap, room_for
from support.needs import needs_root
from support.processes import attached, finish, read_message, resume, started, wait_until
from support.reports import by_function, leaks, replay
from support.targets import built

STOPPED = "the heap was no longer watched"
# No way of seeing the heap is this cheap on a program that only allocates.
TINY = "--max-overhead=0.001"
ENDLESS = [built("steady"), 1, 10**12]


@contextmanager
def busy_command(trace, via, *options):
    """The recorder of a command that allocates until the block is left."""
    with started(RECORD, "-o", trace, "--via", via, *options, "--", "sh", "-c",
                 'echo $$; exec "$@"', "sh", *ENDLESS) as recorder:
        target = os.pidfd_open(int(recorder.stdout.readline()))
        try:
            assert recorder.stdout.readline() == "ready\n"
            resume(recorder)
            yield recorder
        finally:
            signal.pidfd_send_signal(target, signal.SIGKILL)
            os.close(target)
        finish(recorder, 128 + signal.SIGKILL)


def times(trace, event):
    return [each["time_ns"] for each in replay(trace, "--event", event)]


@each_path
@pytest.mark.parametrize("sample", [[], ["--sample=512K"]], ids=["exact", "sampled"])
def test_the_limit_ends_a_recording_of_the_heap_alone(tmp_path, via, sample):
    trace = tmp_path / "trace.reel"
    advice = "--via inject" if via == "uprobe" else "larger --sample" if sample else "--sample 512K"
    with busy_command(trace, via, TINY, *sample) as recorder:
        line = read_message(recorder, STOPPED)
        assert re.search(r"about [\d.]+% more time and --max-overhead allows 0.001%", line)
        assert advice in line
        read_message(recorder, "--max-overhead was exceeded; wrote")
        read_message(recorder, "waiting for")
    info = reel_json("info", trace)
    assert info["complete"] and not info["gaps"]
    result = reel("leaks", trace)
    assert STOPPED in result.stdout + result.stderr


@needs_root
@each_path
def test_other_sources_go_on_and_the_heap_has_a_gap(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with busy_command(trace, via, TINY, "--heap", "--cpu", "--sample=64K") as recorder:
        read_message(recorder, STOPPED)
        wait_until(lambda: STOPPED in reel("info", trace, status=None).stdout, "the trace says so")
        before = len(times(trace, "cpu_sample"))
        wait_until(lambda: len(times(trace, "cpu_sample")) > before + 50, "the samples go on")
    [gap] = [event for event in replay(trace, "--event", "loss") if event["count"] is None
             and event["reason"] == "watching the heap cost more than --max-overhead allows"]
    assert gap["sources"] == ["heap"] and reel_json("info", trace)["complete"]
    assert gap["from_ns"] < max(times(trace, "cpu_sample"))
    assert max(times(trace, "alloc")) < sorted(times(trace, "cpu_sample"))[-10]
    assert leaks(trace)["uncertain"]


@each_path
def test_a_limit_that_is_kept_changes_nothing(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "--max-overhead=1e9%", *room_for(262144, via),
                 "--", built("steady"), 1, 200000) as recorder:
        assert STOPPED not in recorder.communicate("\n\n", timeout=300)[1]
    assert by_function(leaks(trace), "steady") == {"leak_steadily": (24 * 200, 200),
                                                   "leak_at_end": (88, 1)}


def test_a_busy_command_under_preload_gets_no_warning(tmp_path):
    _, result = record_heap(tmp_path, "preload", built("steady"), 1, 20_000_000, input="\n\n")
    assert "warning" not in result.stderr


@needs_root
def test_the_limit_leaves_a_running_process_running(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(*ENDLESS) as target:
        target.stdout.readline()
        resume(target)
        with attached(trace, target.pid, "--via=uprobe", TINY) as recorder:
            assert "--max-overhead was exceeded" in finish(recorder)[1]
        assert target.poll() is None


@pytest.mark.parametrize("options, message", [
    *((["--max-overhead", text], "is not a percentage above 0")
      for text in ["0", "-1", "", "5x", "5%%", "nan", "inf"]),
    (["--cpu", "--max-overhead", "5"], "add --heap"),
])
def test_bad_limits_are_refused(tmp_path, options, message):
    [line] = run(RECORD, *options, "--", "true", status=125, cwd=tmp_path).stderr.splitlines()
    assert message in line and not list(tmp_path.iterdir())
