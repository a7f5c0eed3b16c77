"""The heap across fork, exec, the main thread's exit, namespaces and attaching."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.heap import (each_outside_path, each_path, record_heap, record_with_pauses,
                          wait_for_pause)
from support.needs import needs_root
from support.processes import attached, finish, resume, started, stop, wait_until
from support.reports import by_function, functions, leaks, replay, site_of, up_to_main
from support.targets import built, compile_target, each_level


def gap_reasons(trace):
    return {gap["reason"] for gap in reel_json("info", trace)["gaps"]}


@each_path
@each_level
def test_each_process_image_has_its_own_heap(tmp_path, via, level):
    trace, _ = record_with_pauses(tmp_path, via, [4001, 4002], built("family", level), "fork")
    report = leaks(trace)
    assert by_function(report) == {"leak_in_parent": (1000, 1), "allocate_for_child": (500, 1),
                                   "leak_after_exec": (3000, 1), "leak_in_child": (2000, 1)}
    parent, first_child, second_child = dict.fromkeys(
        process["pid"] for process in reel_json("info", trace)["processes"])
    assert [site_of(report, name)["pid"] for name in
            ("allocate_for_child", "leak_after_exec", "leak_in_child")] == \
        [parent, first_child, second_child]
    assert up_to_main(site_of(report, "leak_in_child")) == ["leak_in_child", "fork_twice", "main"]
    assert not any(site["uncertain"] for site in report["sites"])
    assert [event["status"] for event in replay(trace, "--event", "exit")] == [0, 0, 0]
    assert gap_reasons(trace) == \
        ({"a forked process had no probes yet"} if via == "uprobe" else set())


@each_path
@pytest.mark.parametrize("kind, children", [("instant", 20), ("brief", 40)])
def test_short_lived_child_is_named_or_a_reported_gap(tmp_path, via, kind, children):
    trace, _ = record_heap(tmp_path, via, built("family"), kind)
    report = leaks(trace)
    for site in report["sites"]:
        assert site["bytes"] == 2000
        assert up_to_main(site) == ["leak_in_child", "fork_briefly", "main"]
    forked = {event["pid"] for event in replay(trace, "--event", "fork")}
    seen = {site["pid"] for site in report["sites"]}
    assert len(forked) == children
    if via == "uprobe":
        assert {event["pid"] for event in replay(trace, "--event", "loss")} == forked
        assert report["uncertain"]
    else:
        assert seen == forked and not report["uncertain"]


@each_path
def test_child_that_has_gone_before_its_events_are_read_is_named(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "--", built("family"), "fork") as recorder:
        wait_for_pause(trace, 4001)
        resume(recorder)
        child = wait_for_pause(trace, 4002)
        stop(recorder.pid)
        resume(recorder)
        wait_until(lambda: not Path(f"/proc/{child}").exists(), "the child has gone")
        recorder.send_signal(signal.SIGCONT)
        finish(recorder)
    assert up_to_main(site_of(leaks(trace), "leak_in_child")) == \
        ["leak_in_child", "fork_twice", "main"]


@each_path
def test_recording_goes_on_after_the_main_thread_exits(tmp_path, via):
    trace, _ = record_with_pauses(tmp_path, via, [4001], built("family"), "main-exits")
    site = site_of(leaks(trace), "leak_in_child")
    assert (site["bytes"], site["stack_cut"]) == (2000, False)
    assert gap_reasons(trace) == \
        ({"the main thread's exit ended the probes"} if via == "uprobe" else set())


@each_path
def test_recording_goes_on_after_an_exec_by_another_thread(tmp_path, via):
    trace, _ = record_with_pauses(tmp_path, via, [4001], built("family"), "thread-execs")
    assert by_function(leaks(trace)) == {"leak_after_exec": (3000, 1)}
    assert ("an exec by another thread ended the probes" in gap_reasons(trace)) == (via == "uprobe")


@needs_root
def test_recording_goes_on_after_an_exec_that_changes_privileges(tmp_path):
    program = Path(shutil.copy(built("family"), tmp_path))
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    trace, _ = record_with_pauses(tmp_path, "uprobe", [4001], "sh", "-c", f"exec {program} pause")
    assert by_function(leaks(trace)) == {"leak_after_exec": (3000, 1)}
    # A quick recorder is back before libc is mapped, which then makes a gap of its own.
    assert gap_reasons(trace) - {"newly loaded code had no probes yet"} == \
        {"an exec that changed privileges ended the probes"}


@needs_root
def test_allocator_that_comes_with_an_exec_is_found_after_a_gap(tmp_path):
    trace, _ = record_with_pauses(tmp_path, "uprobe", [4001], "sh", "-c",
                                  f"LD_PRELOAD=libjemalloc.so.2 exec {built('family')} pause")
    assert by_function(leaks(trace), "family") == {"leak_after_exec": (3000, 1)}
    assert gap_reasons(trace) == {"newly loaded code had no probes yet"}


@needs_root
def test_processes_beyond_the_limit_are_gaps(tmp_path):
    trace = tmp_path / "trace.reel"
    script = "exec 3<&0; for i in $(seq 270); do read line <&3 & done; wait"
    with started(RECORD, "-o", trace, "--via", "uprobe", "--", "sh", "-c", script) as recorder:
        wait_until(lambda: len(replay(trace, "--event", "loss")) >= 255, "most children are probed")
        wait_until(lambda: len(replay(trace, "--event", "fork")) >= 271, "all children are there")
        wait_until(lambda: "more than 256 processes" in reel("leaks", trace).stderr,
                   "the unfinished trace warns of the rest")
        finish(recorder)
    assert "more than 256 processes needed probes at once" in gap_reasons(trace)
    assert len({event["pid"] for event in replay(trace, "--event", "loss")}) == 271


def steady_leaks(trace, *options):
    report = leaks(trace, *options)
    assert up_to_main(site_of(report, "leak_at_end")) == ["leak_at_end", "main"]
    return {name: total for name, total in by_function(report).items() if name[:5] == "leak_"}


STEADY = {"leak_steadily": (24 * 8, 8), "leak_at_end": (88, 1)}


@each_outside_path
def test_attaching_sees_all_threads_of_several_processes_and_no_other(tmp_path, via):
    trace = tmp_path / "trace.reel"
    command = [built("steady"), 4, 2000]
    with started(*command) as first, started(*command) as second, started(*command) as bystander:
        for process in (first, second, bystander):
            assert process.stdout.readline() == "ready\n"
        with attached(trace, f"{first.pid},{second.pid}", "--via", via) as recorder:
            wait_for_pause(trace, 4001)
            # A process that has ever hit a probe or had the agent keeps this mapping.
            mark = "[uprobes]" if via == "uprobe" else "reel-agent"
            assert mark in Path(f"/proc/{first.pid}/maps").read_text()
            assert mark not in Path(f"/proc/{bystander.pid}/maps").read_text()
            for process in (first, second, bystander):
                finish(process)
            finish(recorder)

    for process in (first, second):
        assert steady_leaks(trace, "--pid", process.pid) == STEADY
    info = reel_json("info", trace)
    assert {process["pid"]: process["command"] for process in info["processes"]} == \
        dict.fromkeys([first.pid, second.pid], f"{built('steady')} 4 2000")
    assert info["complete"] and not info["gaps"]


@each_outside_path
def test_attaching_to_a_process_whose_main_thread_has_exited(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(built("family"), "main-exits") as target:
        wait_until(lambda: "zombie" in Path(f"/proc/{target.pid}/status").read_text(), "it exits")
        with attached(trace, target.pid, "--via", via) as recorder:
            finish(target)
            finish(recorder)
    assert functions(site_of(leaks(trace), "leak_in_child"))[1] == "outlive_main_thread"


@needs_root
@each_outside_path
def test_attaching_to_a_binary_that_another_build_has_replaced(tmp_path, via):
    trace = tmp_path / "trace.reel"
    program = compile_target(tmp_path, "steady.c")
    with started(program, 4, 2000) as target:
        target.stdout.readline()
        program.unlink()
        shutil.copy(built("calls"), program)
        with attached(trace, target.pid, "--via", via) as recorder:
            finish(target)
            finish(recorder)
    assert steady_leaks(trace) == STEADY
    assert "calls.c" not in reel("leaks", trace).stdout


def in_container(folder, *command):
    """Runs in new pid and mount namespaces, which alone see steady and libc in `folder`."""
    libc = run("cc", "-print-file-name=libc.so.6").stdout.strip()
    script = (f"mount -t tmpfs none {folder} && cp {built('steady')} {libc} {folder} && "
              f'LD_LIBRARY_PATH={folder} exec "$@"')
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "sh",
            *command]


@each_outside_path
@needs_root
def test_container_gives_the_same_report_from_outside(tmp_path, via):
    trace, folder = tmp_path / "trace.reel", tmp_path / "root"
    folder.mkdir()
    with started(*in_container(folder, folder / "steady", 4, 2000)) as container:
        assert container.stdout.readline() == "ready\n"
        pid = int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
        with attached(trace, pid, "--via", via) as recorder:
            finish(container)
            finish(recorder)
    assert steady_leaks(trace) == STEADY
    assert {site["pid"] for site in leaks(trace)["sites"]} == {pid}


@needs_root
@each_path
def test_container_gives_the_same_report_from_inside(tmp_path, via):
    trace, folder = tmp_path / "trace.reel", tmp_path / "root"
    folder.mkdir()
    result = run(*in_container(folder, RECORD, "-o", trace, "--via", via, "--", "sh", "-c",
                               f"echo $$; exec {folder}/steady 4 2000"))
    assert steady_leaks(trace) == STEADY
    assert {site["pid"] for site in leaks(trace)["sites"]} == {int(result.stdout.split()[0])}


@needs_root
def test_recorder_in_a_time_namespace(tmp_path):
    trace = tmp_path / "trace.reel"
    run("unshare", "--time", "--fork", "--monotonic", "100000", RECORD, "-o", trace, "--via",
        "uprobe", "--", built("leak"))
    assert leaks(trace)["bytes"] == 4000064
    assert 0 < reel_json("info", trace)["duration_ns"] < 60e9


@each_outside_path
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "duration"])
def test_signal_or_duration_ends_the_trace_and_not_the_target(tmp_path, via, ending):
    trace = tmp_path / "trace.reel"
    with started(built("steady"), 1, 1) as target:
        target.stdout.readline()
        options = ["-d", "200ms"] if ending == "duration" else []
        with attached(trace, target.pid, "--via", via, *options) as recorder:
            if ending != "duration":
                wait_for_pause(trace, 4001)
                recorder.send_signal(ending)
            finish(recorder)
        reel("verify", trace)
        resume(target)
        assert finish(target)[0] == "done\n"


@each_path
def test_command_that_lacks_a_library_is_not_taken_for_one_with_its_own_allocator(tmp_path, via):
    library = compile_target(tmp_path, "libraries/first_plugin.c", "-shared", "-fPIC", name="a.so")
    program = compile_target(tmp_path, "leak.c", "-Wl,--no-as-needed", library)
    library.unlink()
    result = run(RECORD, "-o", tmp_path / "trace.reel", "--via", via, "--", program, status=127)
    [warning] = [line for line in result.stderr.splitlines() if "warning:" in line]
    assert warning.endswith("ended before it had started up; see whether it lacks a library")
