"""Attached targets that leave the C library's usual paths stay unharmed, and are not lost."""
import signal
from contextlib import contextmanager

from support.harness import reel, reel_json
from support.heap import record_heap
from support.needs import needs_root
from support.processes import attached, finish, resume, started, wait_until
from support.reports import by_function, leaks
from support.targets import built, compile_target


@contextmanager
def straying(trace, kind):
    with started(built("strays"), kind) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid) as recorder:
            yield target, recorder


def test_child_of_clone_starts_threads(tmp_path):
    with straying(tmp_path / "t.reel", "clone-threads") as (target, recorder):
        assert finish(target)[0] == "done\n"
        assert "warning" not in finish(recorder)[1]
    assert by_function(leaks(tmp_path / "t.reel"))["leak_in_thread"] == (10 * 3000, 3000)


def test_child_of_clone_sets_a_filter_before_the_agent_has_run(tmp_path):
    with straying(tmp_path / "t.reel", "clone-filter") as (target, _):
        assert finish(target)[0] == "done\n"


def test_filter_that_is_set_after_the_recorder_has_died(tmp_path):
    with straying(tmp_path / "t.reel", "late-filter") as (target, recorder):
        resume(target)
        assert target.stdout.readline() == "allocated\n"
        recorder.kill()
        recorder.wait()
        assert finish(target)[0] == "done\n"


def test_exec_that_a_stopped_recorder_misses_is_found_with_a_gap(tmp_path):
    trace = tmp_path / "t.reel"
    with straying(trace, "exec") as (target, recorder):
        recorder.send_signal(signal.SIGSTOP)
        resume(target)
        assert target.stdout.readline() == "ready\n"
        recorder.send_signal(signal.SIGCONT)
        wait_until(lambda: "code had no patches yet" in reel("info", trace, status=None).stdout,
                   "the child has an agent")
        assert finish(target)[0] == "done\n"
        finish(recorder)
    report = leaks(trace)
    assert report["uncertain"] and by_function(report)["leak_in_thread"] == (10, 1)


@needs_root
def test_program_that_a_stripped_static_wrapper_runs_is_seen_whole(tmp_path):
    wrapper = compile_target(tmp_path, "under_policy.c", "-static", "-s")
    trace, result = record_heap(tmp_path, "inject", wrapper, "allow", built("strays"), "child")
    assert "using uprobes" in result.stderr and "it has no malloc" in result.stderr
    assert by_function(leaks(trace))["leak_in_thread"] == (10, 1)
    assert not reel_json("info", trace)["gaps"]
