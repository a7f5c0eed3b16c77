"""Whatever the target does and whatever happens to the recorder, the target is unchanged."""
import signal

import pytest

from support.go import build_go
from support.harness import RECORD, reel, reel_json, run
from support.heap import (assert_flood_is_accounted_for, each_outside_path, each_path, record_heap,
                          wait_for_pause)
from support.needs import IS_THOROUGH, needs_root
from support.processes import attached, code_of, finish, resume, started, stop, wait_until
from support.reports import by_function, leaks, replay, site_of
from support.targets import built, each_level


@each_outside_path
@each_level
def test_malloc_that_switches_fibers_or_jumps_out(tmp_path, via, level):
    trace, result = record_heap(tmp_path, via, built("fibers", level))
    assert result.stdout == "done\n"
    report = leaks(trace)
    assert by_function(report) == {"low_fiber": (640, 20), "high_fiber": (960, 20),
                                   "leak_after_jump": (64, 1)}
    assert not site_of(report, "low_fiber")["stack_cut"]


@needs_root
def test_a_loss_that_no_buffer_would_prevent_gets_no_such_advice(tmp_path):
    (tmp_path / "jump.c").write_text("""
        static void *refuse(unsigned long size) { return 0; }
        void *(*volatile chosen)(unsigned long) = refuse;
        __attribute__((noipa)) void *malloc(unsigned long size) { return chosen(size); }
        void *volatile sink;
        int main(void) { sink = malloc(1); }""")
    run("cc", "-O2", "jump.c", "-o", "jump", cwd=tmp_path)
    messages = record_heap(tmp_path, "uprobe", tmp_path / "jump")[1].stderr
    assert "left the allocator by a jump" in messages and "1 event was lost\n" in messages


GO_PROGRAM = """package main

// #include <stdlib.h>
// void *leak_in_c(void) { void *volatile block = malloc(4321); return block; }
import "C"
import "fmt"

func grow(depth int) int {
    var frame [256]int
    if depth == 0 {
        C.leak_in_c()
        return 0
    }
    frame[depth%256] = depth
    return grow(depth-1) + frame[depth%256]
}

func main() {
    sums := make(chan int)
    for i := 0; i < 50; i++ {
        go func() { sums <- grow(200) }()
    }
    total := 0
    for i := 0; i < 50; i++ {
        total += <-sums
    }
    fmt.Println(total)
}
"""


@each_path
def test_go_program_whose_stacks_move(tmp_path, via):
    trace, result = record_heap(tmp_path, via, build_go(tmp_path, GO_PROGRAM))
    assert result.stdout == f"{50 * sum(range(201))}\n"
    assert sum(event["size"] == 4321 for event in replay(trace, "--event", "alloc")) == 50


@each_path
def test_seccomp_allow_list(tmp_path, via):
    trace, result = record_heap(tmp_path, via, built("sandboxed"))
    assert result.stdout == "alive\n"
    assert by_function(leaks(trace)) == {"leak_in_sandbox": (4000, 100)}


@needs_root
def test_attaching_and_detaching_many_times(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("steady"), 2, 0) as target:
        target.stdout.readline()
        untouched = code_of(target.pid)
        for attempt in range(100 if IS_THOROUGH else 20):
            with attached(trace, target.pid, "--via", "uprobe") as recorder:
                assert attempt or code_of(target.pid) != untouched
                ending = signal.SIGKILL if attempt % 3 == 2 else signal.SIGINT
                recorder.send_signal(ending)
                finish(recorder, -ending if ending == signal.SIGKILL else 0)
        assert code_of(target.pid) == untouched
        assert finish(target)[0] == "done\n"


@each_path
def test_command_runs_on_when_the_recorder_is_killed(tmp_path, via):
    trace = tmp_path / "trace.reel"
    script = f"{built('steady')} 2 20000; echo status $?"
    with started(RECORD, "-o", trace, "--via", via, "--", "sh", "-c", script) as recorder:
        wait_for_pause(trace, 4001)
        recorder.kill()
        assert finish(recorder, -signal.SIGKILL)[0] == "ready\ndone\nstatus 0\n"
    reel("verify", trace, status=3)
    assert reel_json("info", trace)["events"]["alloc"]


@needs_root
@pytest.mark.parametrize("buffer", ["ring", "perf"])
def test_stopped_recorder_counts_every_event_that_it_loses(tmp_path, buffer):
    trace = tmp_path / "trace.reel"
    with started(built("flood")) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid, "--via", "uprobe", "--buffer", buffer, "--buffer-size",
                      "256K") as recorder:
            stop(recorder.pid)
            resume(target)
            assert target.stdout.readline() == "flooded\n"
            recorder.send_signal(signal.SIGCONT)
            wait_until(lambda: replay(trace, "--event", "loss"), "the loss is written")
            finish(target)
            messages = finish(recorder)[1]
    assert_flood_is_accounted_for(trace, messages)


@each_path
def test_command_inherits_what_it_would_without_the_recorder(tmp_path, via):
    script = ("grep -E '^(Sig(Blk|Ign)|TracerPid|NoNewPrivs|Seccomp)' /proc/self/status; "
              "ulimit -n; nice; ls /proc/$$/fd; umask; cat")
    setting = ["sh", "-c", "ulimit -Sn 100; trap '' HUP PIPE; exec \"$@\"", "sh"]
    untraced = run(*setting, "sh", "-c", script, input="typed\n").stdout
    traced = run(*setting, RECORD, "-o", tmp_path / "trace.reel", "--via", via, "--", "sh", "-c",
                 script, input="typed\n").stdout
    assert traced == untraced and untraced.endswith("typed\n")


def test_a_preloaded_leak_sanitizer_still_finds_its_leak(tmp_path):
    program = tmp_path / "leaker"
    run("cc", "-x", "c", "-", "-o", program, input="""#include <stdlib.h>
        int main(void) { for (int i = 0; i < 1; i++) { void *volatile p = malloc(1234); p = 0; } }
    """)
    library = run("cc", "-print-file-name=liblsan.so").stdout.strip()
    command = ("env", f"LD_PRELOAD={library}", program)
    assert "1234 byte(s) leaked" in run(*command, status=23).stderr
    messages = run(RECORD, "-o", tmp_path / "trace.reel", "--", *command, status=23).stderr
    assert "1234 byte(s) leaked" in messages and "it runs with a sanitizer" in messages


def test_a_debugger_can_call_malloc(tmp_path):
    """It does so whenever it passes a string to a function."""
    program = tmp_path / "idle"
    run("cc", "-g", "-x", "c", "-", "-o", program, input="int main(void) { return 0; }")
    result = run(RECORD, "-o", tmp_path / "trace.reel", "--", "gdb", "-nx", "-batch",
                 "-iex", "set debuginfod enabled off", "-ex", "break main", "-ex", "run",
                 "-ex", 'print (int)atoi("4711")', "-ex", "info symbol malloc", program)
    assert "$1 = 4711" in result.stdout and "libreel-heap.so" in result.stdout
