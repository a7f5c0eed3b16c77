"""The agent leaves a program what its limits allow, and names the limit that has cost events."""
import os
import re
import shutil

import pytest

from support.harness import RECORD, reel_json, run
from support.heap import each_agent, assert_exact
from support.needs import WITHOUT_CAPABILITIES
from support.processes import finish, read_while_stopped, started, wait_until
from support.reports import by_function, leaks, replay
from support.targets import built, compile_target

MIB = 1 << 20
THREADS = 16  # in tests/fixtures/limited.c


def under(limit):
    """A program that may lock no memory is bound by the given limit alone."""
    return [*WITHOUT_CAPABILITIES, "prlimit", "--memlock=0:", f"--{limit}"]


def losses(messages):
    return re.findall(r"warning: [\d,]+ events? w\w+ lost: (.*)", messages)


@pytest.mark.parametrize("limit, mib", [("as", 16), ("as", 120), ("data", 6), ("data", 120)])
def test_program_keeps_its_address_space(tmp_path, limit, mib):
    trace = tmp_path / "trace.reel"
    command = [*under(f"{limit}={mib * MIB}"), built("limited"), "measure"]
    untraced = int(run(*command).stdout)
    traced = run(RECORD, "-o", trace, "--", *command)
    assert untraced < mib and int(traced.stdout) >= untraced * 15 // 16 - 3
    assert_exact(trace, traced.stderr, THREADS)


@pytest.mark.parametrize("kind", ["lock-first", "lock-later"])
@each_agent
def test_mlockall_succeeds_under_the_usual_limit(tmp_path, via, kind):
    trace = tmp_path / "trace.reel"
    result = run(*under(f"memlock={8 * MIB}"), RECORD, "-o", trace, "--via", via, "--",
                 built("limited"), kind)
    assert_exact(trace, result.stderr, THREADS)


@pytest.mark.parametrize("limit", ["1000000", "163840", "1:"])
@each_agent
def test_limit_on_file_size(tmp_path, via, limit):
    trace = tmp_path / "trace.reel"
    result = run(RECORD, "-o", trace, "--via", via, "--", *under(f"fsize={limit}"),
                 built("limited"), "measure")
    assert_exact(trace, result.stderr, THREADS)


@pytest.mark.parametrize("large", ["program", "library"])
def test_file_that_is_too_large_to_examine_gets_the_limit_named(tmp_path, large):
    """The loader does not map the padding, as it does not map debug information."""
    files = {"program": compile_target(tmp_path, "leak.c"),
             "library": shutil.copy(built("libfirst_plugin.so"), tmp_path)}
    os.truncate(files[large], 100 * MIB)
    result = run(RECORD, "-o", tmp_path / "trace.reel", "--", "env",
                 f"LD_PRELOAD={files['library']}", *under(f"as={50 * MIB}"), files["program"])
    assert re.search(rf"{files[large]} (is|are) unseen: there is no address space .*; "
                     "raise ulimit -v", result.stderr)


@each_agent
def test_recorder_under_the_same_limit_on_address_space(tmp_path, via):
    trace = tmp_path / "trace.reel"
    result = run(*under(f"as={200 * MIB}"), RECORD, "-o", trace, "--via", via, "--",
                 built("limited"), "measure")
    assert_exact(trace, result.stderr, THREADS)


@pytest.mark.parametrize("limit, options, advice", [
    (f"as={16 * MIB}", [], "raise ulimit -v"), (f"data={8 * MIB}", [], "raise ulimit -d"),
    (f"memlock={8 * MIB}", [], "raise ulimit -l"), ("fsize=1000000", [], "raise ulimit -Hf"),
    ("core=0", ["--buffer-size=1M"], "a larger --buffer-size bridges a longer stall"),
    ("core=0", [], None)], ids=["as", "data", "memlock", "fsize", "buffer", "advice taken"])
def test_stopped_recorder_advises_what_would_have_held_the_backlog(tmp_path, limit, options,
                                                                   advice):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", "preload", *options, "--", *under(limit),
                 built("flood")) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        wait_until(lambda: str(built("flood")) in [
            event["command"] for event in replay(trace, "--event", "exec")], "it is known")
        assert read_while_stopped(recorder) == "flooded\n"
        messages = finish(recorder)[1]
    info = reel_json("info", trace, "--command", "flood")
    assert info["events"]["alloc"] + info["events"]["free"] + info["lost"] == 80002, messages
    assert [loss.split("; ")[1] for loss in losses(messages)] == [advice] * bool(advice), messages
    assert all(loss.startswith("the recorder was stopped") for loss in losses(messages))


def test_suspended_thread_with_the_only_shared_ring_hangs_no_other(tmp_path):
    trace = tmp_path / "trace.reel"
    result = run(RECORD, "-o", trace, "--", *under(f"data={4 * MIB}"), built("limited"), "suspend")
    assert losses(result.stderr) == [
        "threads had to share a buffer, and the one that had it was suspended; raise ulimit -d"]
    assert reel_json("info", trace)["lost"] == 2
    assert by_function(leaks(trace))["leak"] == (777, 1)


def test_thread_with_that_ring_is_waited_for_while_it_only_lacks_a_cpu(tmp_path):
    trace = tmp_path / "trace.reel"
    result = run(RECORD, "-o", trace, "--", *under(f"data={4 * MIB}"), built("limited"), "starve")
    assert_exact(trace, result.stderr, 1)


@pytest.mark.parametrize("kind", ["may-sleep", "may-not-sleep"])
def test_thread_sleeps_under_a_seccomp_filter_only_if_that_allows_it(tmp_path, kind):
    with started(RECORD, "-o", tmp_path / "trace.reel", "--buffer-size=64K", "--",
                 built("limited"), kind) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        sleeps = int(read_while_stopped(recorder))
        [loss] = losses(finish(recorder)[1])
    assert loss.startswith("the recorder was stopped")
    assert kind == "may-not-sleep" or sleeps >= 5
