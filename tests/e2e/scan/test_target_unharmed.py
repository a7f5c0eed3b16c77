"""A scan neither harms its target nor accuses it falsely, and is refused where it would."""
import os
import signal
from pathlib import Path

import pytest

from support.go import build_go
from support.harness import RECORD, record, reel, run
from support.heap import HEAP_PATHS, each_of
from support.losing import LOSING, classes_of, lost_after, scans_in, wait_for_scans
from support.needs import need_program, needs_root
from support.processes import finish, read_message, resume, started, wait_until
from support.reports import leaks, replay
from support.targets import compile_target


def status_of(pid, field):
    return Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0]


def sleeps_so_far(pid):
    """A ptrace stop wakes a sleeping thread, and so counts here."""
    wait_until(lambda: status_of(pid, "State") == "S", "it sleeps")
    return status_of(pid, "voluntary_ctxt_switches")


def command_of(recorder):
    return int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())


each_recording = pytest.mark.parametrize("options", [[], ["--sample", "4K"], ["--via", "inject"]],
                                         ids=["exact", "sampled", "inject"])
each_allocator = pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"],
                                         ids=["glibc", "jemalloc"])


def clear_scans(trace):
    return [scan for scan in scans_in(trace) if "disturbed" not in scan["flags"]]


@each_recording
@each_allocator
def test_threads_in_the_allocator_lose_nothing(tmp_path, allocator, options):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan=20ms", *options, "--", "env",
                 f"LD_PRELOAD={allocator}", LOSING, "exit", "bulky", "busy") as recorder:
        wait_until(lambda: len(clear_scans(trace)) >= 5, "five scans give verdicts")
        finish(recorder, 7)
    assert all(scan["lost_blocks"] <= 10 for scan in clear_scans(trace)), scans_in(trace)


@each_recording
@each_allocator
def test_scan_of_a_flood_is_right_or_marked(tmp_path, allocator, options):
    """A thread that waits in realloc for room in its ring cannot be moved out of it."""
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan=20ms", "-d", "500ms", *options, "--", "env",
                 f"LD_PRELOAD={allocator}", LOSING, "exit", "busy") as recorder:
        read_message(recorder, "wrote")
        finish(recorder, 7)
    assert scans_in(trace) if allocator else clear_scans(trace)
    assert all(scan["lost_blocks"] <= 10 for scan in clear_scans(trace)), scans_in(trace)


@each_of(*HEAP_PATHS)
def test_no_signal_is_lost_and_threads_come_and_go(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan=10ms", "--via", via, "--", LOSING, "exit", "storm",
                 "breeds") as recorder:
        wait_for_scans(trace, 10)
        finish(recorder, 7)
    assert classes_of(trace) == lost_after(1) and leaks(trace)["lost_blocks"] == 10


def test_a_program_that_has_been_replaced_unseen_is_not_accused(tmp_path):
    trace = tmp_path / "trace.reel"
    static = compile_target(tmp_path, "losing.c", "-static")
    with started(RECORD, "-o", trace, "--scan", "--", "bash", "-c",
                 f"exec {static} exit") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.send_signal(signal.SIGTERM)
        read_message(recorder, "wrote")
        finish(recorder, 7)
    assert not scans_in(trace)


def places_of_threads(pid):
    """The stack and instruction pointers of each, once all are stopped."""
    tids = sorted(os.listdir(f"/proc/{pid}/task"))
    wait_until(lambda: all(status_of(tid, "State") == "T" for tid in tids), "it is in its stop")
    return [Path(f"/proc/{tid}/syscall").read_text().split()[-2:] for tid in tids]


def test_a_stopped_process_stays_stopped(tmp_path):
    with started(LOSING, "exit", "busy") as target:
        assert target.stdout.readline() == "ready\n"
        target.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, target.pid, os.WSTOPPED)
        places = places_of_threads(target.pid)
        record(tmp_path / "trace.reel", "--scan", "--via", "uprobe", "-d", "1ms", "-p", target.pid)
        assert places_of_threads(target.pid) == places
        target.send_signal(signal.SIGCONT)
        finish(target, 7)
    assert len(scans_in(tmp_path / "trace.reel")) == 1


@needs_root
def test_job_control_works_under_the_guard(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan", "--via", "uprobe", "--", LOSING,
                 "exit") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        pid = command_of(recorder)
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: status_of(pid, "State") == "t", "it has stopped")
        resume(recorder)
        recorder.send_signal(signal.SIGUSR1)
        wait_for_scans(trace, 1)
        assert scans_in(trace)[0]["lost_blocks"] == 10
        os.kill(pid, signal.SIGCONT)
        finish(recorder, 7)
    assert classes_of(trace) == lost_after(2)


def test_the_target_runs_on_if_the_recorder_dies_in_the_pause(tmp_path):
    with started(LOSING, "exit", "ballast", "storm") as target:
        assert target.stdout.readline() == "ready\n"
        with started(RECORD, "-o", tmp_path / "trace.reel", "--scan=1ms", "-p",
                     target.pid) as recorder:
            read_message(recorder, "recording")
            wait_until(lambda: status_of(target.pid, "State") == "t", "it is paused", interval=0)
            recorder.kill()
        resume(target)
        assert finish(target, 7)[0] == "ready\n"


@each_of("preload", "inject")
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_process_exits_without_its_recorder(tmp_path, via, fate):
    with started(RECORD, "-o", tmp_path / "trace.reel", "--scan", "--via", via, "--", "sh", "-c",
                 f"{LOSING} exit; echo $?") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.send_signal(fate)
        os.waitid(os.P_PID, recorder.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        recorder.stdin.close()
        assert recorder.stdout.readline() == "7\n"


def test_suspending_the_recorder_in_the_pause_does_not_hold_the_target(tmp_path):
    with started(LOSING, "exit", "ballast") as target:
        assert target.stdout.readline() == "ready\n"
        with started(RECORD, "-o", tmp_path / "trace.reel", "--scan=1ms", "-p", target.pid,
                     process_group=0) as recorder:
            read_message(recorder, "recording")
            wait_until(lambda: status_of(target.pid, "State") == "t", "it is paused", interval=0)
            recorder.send_signal(signal.SIGTSTP)
            os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
            assert status_of(target.pid, "TracerPid") == "0"


def test_children_that_end_too_fast_are_let_go_and_the_recording_ends(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(LOSING, "exit", "load", "spawns") as target:
        assert target.stdout.readline() == "ready\n"
        said = record(trace, "--scan=100ms", "-d", "1500ms", "-p", target.pid).stderr
        finish(target, 7)
    assert "faster than they can be scanned" in said
    assert sum(scan["pid"] == target.pid and not scan["refusal"] for scan in scans_in(trace)) > 1


@needs_root
def test_programs_that_use_ptrace_themselves_are_not_guarded(tmp_path):
    trace = tmp_path / "trace.reel"
    (tmp_path / "clean.c").write_text("int main(void) { return 0; }")
    run("cc", "-fsanitize=address", "clean.c", "-o", "clean", cwd=tmp_path)
    record(trace, "--scan", "--", tmp_path / "clean")
    script = f"{tmp_path}/clean && exec {need_program('strace')} -o /dev/null {LOSING} exit"
    record(trace, "--scan", "--via", "uprobe", "sh", "-c", script, status=7)


def test_a_pause_beyond_the_limit_is_refused_before_the_stop(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(LOSING, "exit", "ballast") as target:
        assert target.stdout.readline() == "ready\n"
        sleeps = sleeps_so_far(target.pid)
        said = record(trace, "--census", "--max-pause", "10ms", "-p", target.pid, status=125).stderr
        assert "copying its 256 MiB" in said and "raise --max-pause, which is 10.0 ms" in said
        assert sleeps_so_far(target.pid) == sleeps
        finish(target, 7)
    assert "--max-pause" in reel("leaks", trace, "--fail-on", "lost", status=3).stderr

    said = record(trace, "--scan", "--max-pause", "10ms", LOSING, "exit", "ballast",
                  status=7).stderr
    assert "is not scanned: copying its" in said
    reel("leaks", trace, "--fail-on", "lost", status=3)


@needs_root
def test_a_copy_beyond_the_free_memory_is_refused_before_the_stop(tmp_path):
    (tmp_path / "meminfo").write_text("MemTotal: 999999999 kB\nMemAvailable: 102400 kB\n")
    with started(LOSING, "exit", "ballast") as target:
        assert target.stdout.readline() == "ready\n"
        sleeps = sleeps_so_far(target.pid)
        script = f"mount --bind meminfo /proc/meminfo; exec {RECORD} --census -p {target.pid}"
        said = run("unshare", "--mount", "sh", "-ec", script, cwd=tmp_path, status=125).stderr
        assert "this machine has 100 MiB free" in said
        assert sleeps_so_far(target.pid) == sleeps


def test_a_process_under_a_debugger_is_refused(tmp_path):
    trace = tmp_path / "trace.reel"
    said = record(trace, "--scan", "--", need_program("strace"), "-o", "/dev/null", LOSING, "exit",
                  status=7).stderr
    assert "(losing) is not scanned: it is being traced by process" in said
    reel("leaks", trace, "--fail-on", "lost", "--command", "losing", status=3)


@needs_root
def test_lost_events_make_the_verdicts_uncertain(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--scan", "--buffer-size", "4K", "--via", "uprobe", "--",
                 LOSING, "exit", "busy") as recorder:
        wait_until(lambda: any(event["event"] == "loss" for event in replay(trace)),
                   "events are lost")
        finish(recorder, 7)
    assert "after_loss" in scans_in(trace)[-1]["flags"] and leaks(trace)["uncertain"]


def test_a_runtime_that_hides_pointers_gets_a_warning(tmp_path):
    trace = tmp_path / "trace.reel"
    said = record(trace, "--scan", "--", need_program("java"), "-XX:-UsePerfData", "-Xmx32m",
                  "-version").stderr
    assert "runs the JVM, which hides pointers" in said
    assert "JVM" in reel("leaks", trace, "--fail-on", "lost", status=3).stderr

    program = build_go(tmp_path, 'package main\nimport "os"\n'
                       'func main() { println("ready"); os.Stdin.Read(make([]byte, 1)) }\n')
    assert "Go" in record(trace, "--scan", "--", program).stderr
    assert "it runs Go" in record(trace, "--scan", "--", need_program("go"), "version").stderr
    reel("leaks", trace, "--fail-on", "lost", status=3)
    with started(program) as target:
        assert target.stderr.readline() == "ready\n"
        said = record(trace, "--census", "-p", target.pid, status=125).stderr
        assert "it runs Go, whose own heap" in said
        finish(target)
