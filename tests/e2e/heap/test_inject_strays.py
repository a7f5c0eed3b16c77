"""Attached targets that leave the C library's usual paths stay unharmed, and are not lost."""
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

from support.harness import RECORD, record, reel, reel_json, run
from support.heap import record_heap, record_with_pauses
from support.machine import PAGE
from support.needs import needs_root
from support.processes import attached, finish, read_message, resume, started, stop, wait_until
from support.reports import by_function, leaks, replay, site_of, up_to_main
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
        finish(recorder)
    report = leaks(tmp_path / "t.reel")
    assert by_function(report)["leak_in_thread"] == (10 * 3000, 3000) and not report["uncertain"]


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
        stop(recorder.pid)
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
def test_stripped_static_command_is_named_though_what_it_runs_allocates(tmp_path):
    wrapper = compile_target(tmp_path, "under_policy.c", "-static", "-s")
    trace, _ = record_with_pauses(tmp_path, "uprobe", [4001], wrapper, "allow", built("steady"), 1,
                                  1)
    assert f"the heap of {wrapper} is unseen: it has no malloc" in str(leaks(trace)["warnings"])


def test_program_that_a_stripped_static_wrapper_runs_is_seen_whole(tmp_path):
    wrapper = compile_target(tmp_path, "under_policy.c", "-static", "-s")
    trace, result = record_heap(tmp_path, "inject", wrapper, "allow", built("strays"), "child")
    assert "is unseen: it has no malloc" in result.stderr
    assert by_function(leaks(trace))["leak_in_thread"] == (10, 1)
    assert not reel_json("info", trace)["gaps"]


def test_every_program_that_is_run_has_its_name(tmp_path):
    trace, _ = record_heap(tmp_path, "inject", "sh", "-c", "for n in $(seq 60); do /bin/echo; done")
    commands = [row["command"] for row in reel_json("info", trace)["processes"]]
    assert commands.count("/bin/echo") == 60 and None not in commands


def test_target_that_keeps_starting_programs_is_told_the_cost(tmp_path):
    with started("sh", "-c", "echo ready; while /bin/true; do :; done") as target:
        target.stdout.readline()
        with attached(tmp_path / "t.reel", target.pid, "--sample=512K") as recorder:
            assert "execs a second" in read_message(recorder, "keeps starting programs")
            recorder.terminate()
            finish(recorder)


def test_child_that_is_first_heard_of_as_the_recording_ends_loses_nothing(tmp_path):
    trace = tmp_path / "t.reel"
    with started("bash", "-c", "echo ready; while :; do (name=$RANDOM); done") as target:
        target.stdout.readline()
        # strace slows the recorder, so that children come between its last two looks.
        for _ in range(5):
            said = run("strace", "-o", tmp_path / "calls", RECORD, "-o", trace, "-d", "20ms", "-p",
                       target.pid).stderr
            assert reel_json("info", trace)["lost"] == 0, said


def test_target_with_hardly_any_address_space_does_not_get_the_agent(tmp_path):
    with started(built("steady"), 1, 1) as target:
        target.stdout.readline()
        size = int(Path(f"/proc/{target.pid}/statm").read_text().split()[0]) * PAGE
        resource.prlimit(target.pid, resource.RLIMIT_AS, (size + (2500 << 10),) * 2)
        result = record(tmp_path / "t.reel", "-d", "10ms", "-p", target.pid, status=None)
        assert "its ulimit -v leaves no address space for the agent" in result.stderr
        assert "reel-" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_child_that_is_found_before_it_greets_has_its_parents_code(tmp_path):
    trace = tmp_path / "t.reel"
    with started(RECORD, "-o", trace, "--via", "inject", "--", built("strays"),
                 "quiet-child") as recorder:
        resume(recorder)
        wait_until(lambda: replay(trace, "--event", "fork"), "the child is found")
        finish(recorder)
    assert up_to_main(site_of(leaks(trace), "leak_in_thread"))[-1] == "main"
