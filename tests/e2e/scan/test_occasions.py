"""When a process is scanned: however it ends, at the recording's end, on request, at intervals."""
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.harness import RECORD, record, reel, reel_json, run
from support.heap import HEAP_PATHS, each_of
from support.losing import LOSING, classes_of, lost_after, scans_in, wait_for_scans
from support.needs import needs_root
from support.processes import attached, finish, resume, started, wait_until
from support.reports import leaks


@each_of(*HEAP_PATHS)
@pytest.mark.parametrize("ending", ["return", "exit", "_exit", "quick_exit", "syscall", "thread"])
def test_a_command_is_scanned_however_it_exits(tmp_path, via, ending):
    trace = tmp_path / "trace.reel"
    assert record(trace, "--scan", "--via", via, "--", LOSING, ending, status=7).stdout == "ready\n"
    assert classes_of(trace) == lost_after(1)
    assert [scan["at_exit"] for scan in scans_in(trace)] == [True]
    reel("leaks", trace, "--fail-on", "lost", status=1)


@each_of("preload", "uprobe")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE])
def test_a_command_is_scanned_before_a_signal_ends_it(tmp_path, via, number):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan", "--via", via, "--", LOSING, "return",
                 "juggles") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        pid = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        os.kill(pid, number)
        assert recorder.wait(300) == 128 + number
    assert classes_of(trace) == lost_after(1)


def test_a_thread_that_sends_its_process_such_a_signal_goes_no_further(tmp_path):
    trace = tmp_path / "trace.reel"
    record(trace, "--scan", "--", LOSING, "terminated", status=128 + signal.SIGTERM)
    assert classes_of(trace) == lost_after(1)


def test_a_signal_that_was_ignored_stays_so(tmp_path):
    script = f"trap '' TERM; exec {shutil.which('sh')} -c 'kill -TERM $$; echo alive'"
    assert record(tmp_path / "trace.reel", "--scan", "sh", "-c", script).stdout == "alive\n"


def test_a_process_that_is_killed_has_no_verdicts(tmp_path):
    trace = tmp_path / "trace.reel"
    said = record(trace, "--scan", "--", LOSING, "killed", status=128 + signal.SIGKILL).stderr
    assert "(losing) is not scanned: SIGKILL ended it" in said
    assert leaks(trace)["classes"] is None
    assert "SIGKILL ended it" in reel("leaks", trace, "--fail-on", "lost", status=3).stderr


@each_of("preload", "inject")
def test_each_process_of_a_command_is_scanned(tmp_path, via):
    trace = tmp_path / "trace.reel"
    script = f"for round in 1 2 3 4 5 6 7 8 9 10 11 12; do {LOSING} exit forks & done; wait"
    record(trace, "--scan", "--max-pause", "5min", "--via", via, "sh", "-c", script)
    assert classes_of(trace, "--command", "losing") == {
        "lose_blocks": {"lost": 24 * 7770}, "keep_blocks": {"reachable": 12 * 2775}}


def test_other_sources_do_not_get_in_the_way(tmp_path):
    trace = tmp_path / "trace.reel"
    record(trace, "--scan", "--counters", "task-clock", "--cpu", "--", LOSING, "exit", status=7)
    assert classes_of(trace) == lost_after(1)


@each_of("inject", "uprobe")
@pytest.mark.parametrize("exits", [False, True], ids=["runs on", "exits"])
def test_an_attached_process_is_scanned_with_what_it_lost_before(tmp_path, via, exits):
    trace = tmp_path / "trace.reel"
    with started(LOSING, "exit") as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid, "--scan", "--via", via) as recorder:
            resume(target)
            assert target.stdout.readline() == "ready\n"
            if via == "uprobe":
                wait_until(lambda: f"TracerPid:\t{recorder.pid}\n" in
                           Path(f"/proc/{target.pid}/status").read_text(), "it is guarded")
            if exits:
                finish(target, 7)
            else:
                recorder.send_signal(signal.SIGINT)
            finish(recorder)
        if not exits:
            finish(target, 7)
    assert classes_of(trace) == lost_after(1)
    assert leaks(trace)["unrecorded"]["lost_blocks"] == 10
    assert [scan["at_exit"] for scan in scans_in(trace)] == [exits]


@each_of("preload", "inject")
def test_a_scan_on_request_tells_of_that_moment(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan", "--via", via, "--", LOSING, "killed") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.send_signal(signal.SIGUSR1)
        wait_for_scans(trace, 1)
        resume(recorder)
        assert recorder.stdout.readline() == "ready\n"
        finish(recorder, 128 + signal.SIGKILL)
    assert classes_of(trace) == {"lose_blocks": {"lost": 7770, "unscanned": 7770},
                                 "keep_blocks": {"reachable": 2775, "unscanned": 2775}}


@each_of(*HEAP_PATHS)
def test_scans_repeat_at_the_interval(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan=50ms", "--via", via, "--", LOSING,
                 "exit") as recorder:
        wait_for_scans(trace, 3)
        resume(recorder)
        finish(recorder, 7)
    assert classes_of(trace) == lost_after(2)
    *earlier, last = scans_in(trace)
    assert last["at_exit"] and not any(scan["at_exit"] for scan in earlier)


@pytest.mark.parametrize("keep", ["10min", "4KiB"])
def test_each_trace_of_a_flight_recorder_has_a_scan(tmp_path, keep):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan", "--keep", keep, "--", LOSING, "exit") as recorder:
        for rounds in (1, 2):
            assert recorder.stdout.readline() == "ready\n"
            recorder.send_signal(signal.SIGUSR1)
            [dump] = wait_until(lambda: list(tmp_path.glob(f"trace.*{rounds}.reel")), "it is saved")
            assert classes_of(dump) == lost_after(rounds)
            resume(recorder)
        finish(recorder, 7)
    assert classes_of(trace) == lost_after(3)


def test_a_census_changes_nothing_in_the_process(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(LOSING, "exit") as target:
        assert target.stdout.readline() == "ready\n"
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        assert "next: reel holders" in record(trace, "--census", "-p", target.pid).stderr
        assert Path(f"/proc/{target.pid}/maps").read_text() == maps
        finish(target, 7)
    assert not reel_json("info", trace)["events"].get("alloc")
    assert leaks(trace)["unrecorded"]["lost_blocks"] == 10
    reel("leaks", trace, "--fail-on", "lost", status=1)


@needs_root
@each_of("preload", "inject")
def test_a_command_is_scanned_without_privileges(via):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for program in (RECORD, RECORD.with_name("libreel-heap.so"), LOSING):
            shutil.copy(program, folder)
        command = [*nobody, "./reel-record", "--scan", "--via", via, "--", "./losing", "exit"]
        run(*command, "forks", cwd=folder, status=7)
        assert classes_of(folder / "trace.reel")["lose_blocks"] == {"lost": 2 * 7770}

        said = run(*command, "secretive", cwd=folder, status=7).stderr
        assert "(losing) is not scanned" in said and "Permission denied" in said
        reel("leaks", folder / "trace.reel", "--fail-on", "lost", status=3)
