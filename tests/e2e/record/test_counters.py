"""Counters around user functions and for the whole target, recorded on this machine's kernel."""
import os
import signal
from pathlib import Path

import pytest

from support.counters import (COUNTED, all_calls_were_read, assert_costs_of_counted, assert_faults,
                              by_name, calls, count, recorder_warnings)
from support.go import build_go
from support.harness import RECORD, record, reel, reel_json
from support.heap import each_path
from support.machine import ARCH, NATIVE
from support.needs import does_not_apply_if, needs_root
from support.processes import attached, finish, resume, started, stop, wait_until
from support.reports import OWN_NAMES, leaks, replay, site_of, up_to_main
from support.targets import built, compile_target

pytestmark = needs_root
CPUS = len(os.sched_getaffinity(0))
HAS_PMU = any(Path("/sys/bus/event_source/devices").glob("cpu*"))
PLUGIN = built("libfirst_plugin.so")


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


@pytest.mark.parametrize("level, transport", [("", "ring"), ("-O0", "perf")])
def test_only_the_calling_thread_is_counted(trace, level, transport):
    done = record(trace, "--buffer", transport, *count(*COUNTED), "--", built("counted", level))
    assert done.stdout == "done\n" and not recorder_warnings(done)
    assert ("some calls lack counters" in done.stderr) != all_calls_were_read(trace)
    assert "next: reel counters" in done.stderr
    assert_costs_of_counted(trace, CPUS)


def test_a_running_process_and_its_threads_to_come(trace):
    with started(built("counted"), "wait") as target:
        target.stdout.readline()
        counters = "--counters=task-clock,page-faults,context-switches,cpu-migrations"
        with attached(trace, target.pid, counters, *count(*COUNTED)) as recorder:
            resume(target)
            finish(target)
            finish(recorder)
    assert_costs_of_counted(trace, CPUS)
    # The neighbours fault 16 pages at a time, many times over.
    assert reel_json("counters", trace)["target"]["counters"]["page-faults"]["total"] > 2400


@each_path
def test_counted_functions_leave_the_heap_and_its_stacks_as_they_are(trace, via):
    record(trace, "--heap", "--via", via, *count("allocate", "main", "libc:malloc"), "--",
           built("counted"))
    site = site_of(leaks(trace), "allocate")
    assert (site["bytes"], up_to_main(site)) == (100000, ["allocate", "main"])
    found = by_name(trace)
    assert (calls(found["allocate"]), calls(found["main"])) == ((100, 0), (1, 0))
    assert found["libc:malloc"]["calls"] >= 100


def test_samples_within_a_counted_function_have_whole_stacks(trace):
    record(trace, "--cpu=4999", *count("touch_pages", "recurse", "main"), "--", built("counted"))
    stacks = [line.rsplit(" ", 1)[0].split(";")
              for line in reel("folded", trace, "--of=cpu", OWN_NAMES).stdout.splitlines()]
    within = [stack for stack in stacks if {"touch_pages", "recurse"} & set(stack)]
    assert within and not [stack for stack in stacks if "uprobes" in str(stack)]
    # A sample can come while the kernel emulates a probed push, and has moved only sp or ip.
    whole = [stack for stack in within if stack[1] != "[stack cut]"]
    assert whole and len(within) - len(whole) <= 2 + len(within) // 50
    for stack in whole:
        assert stack[1] == "_start" and stack[stack.index("main") + 1] in COUNTED, stack
    assert calls(by_name(trace)["recurse"]) == (500, 0)


def test_what_overflows_the_buffer_is_counted_as_lost(trace):
    with started(built("counted"), "wait") as target:
        target.stdout.readline()
        with attached(trace, target.pid, "--buffer-size=4K", *count("recurse")) as recorder:
            stop(recorder.pid)
            resume(target)
            assert finish(target)[0] == "done\n"
            recorder.send_signal(signal.SIGCONT)
            finish(recorder)
    facts = reel_json("info", trace)
    assert facts["lost"] > 0 and facts["lost"] + facts["events"]["counter_snapshot"] == 1000


SHAPES = {
    "shapes::Parser::parse": (35, 5),
    "shapes::Parser::parse(int)": (15, 5),
    "shapes::Parser::parse(char const*) const": (20, 0),
    "shapes::Parser::name": (20, 0),
    "shapes::twice": (20, 0),
    "shapes::twice<double>": (10, 0),
    "shapes::twice(int)": (10, 0),
    "_ZNK6shapes6Parser5parseEPKc": (20, 0),
    "jumped_to": (40, 0),
    **dict.fromkeys(["jumps_within", "jumps_away", "is_empty", "loops_at_its_start", "switches",
                     "yields"], (20, 0)),
}


@pytest.mark.parametrize("build", ["-O0", "", "fixed address"])
def test_exceptions_fibers_jumps_and_names_as_people_type_them(trace, tmp_path, build):
    # Unless it is marked for BTI, an arm64 function that only returns cannot be probed.
    marks = [NATIVE.landing_marks] if ARCH == "aarch64" else []
    program = compile_target(tmp_path, "shapes.cpp", "-no-pie", "-fno-pie", *marks) \
        if build == "fixed address" else built("shapes", build)
    done = record(trace, *count(*SHAPES), "--", program)
    assert done.stdout == "caught 5\n"
    assert {name: calls(function) for name, function in by_name(trace).items()} == SHAPES
    assert recorder_warnings(done) == ([] if build == "-O0" else [
        "reel-record: warning: user:jumps_away can end in a jump to memset, and is counted only "
        "up to there"])


def test_a_library_given_by_path_is_counted_from_its_first_call(trace):
    record(trace, *count(f"{PLUGIN}:run_plugin"), "--", built("plugins"), PLUGIN, PLUGIN)
    assert calls(by_name(trace)["libfirst_plugin.so:run_plugin"]) == (4, 0)
    assert reel_json("info", trace)["gaps"] == []


def test_a_library_that_never_comes_is_said(trace):
    record(trace, *count("libnone.so:work"), "--", "true")
    report = reel("counters", trace)
    assert "user:libnone.so:work was not counted" in report.stdout + report.stderr


def test_a_function_is_found_behind_a_wrapper(trace):
    record(trace, *count("touch_pages"), "--", "env", "nice", built("counted"))
    assert_faults(by_name(trace)["touch_pages"], 10, 1000)
    earlier = trace.read_bytes()
    done = record(trace, *count("touch_page"), "--", "env", "nice", built("counted"), status=125)
    assert done.stdout == "" and "did you mean touch_pages?" in done.stderr
    assert [path.read_bytes() for path in trace.parent.iterdir()] == [earlier]
    record(trace, *count("touch_pages"), "--", "env", "no-such-program", status=127)


def test_a_function_is_found_behind_the_env_of_a_scripts_first_line(trace, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!/usr/bin/env {built('leak')}\n")
    script.chmod(0o755)
    record(trace, *count("remember_request"), "--", script)
    assert calls(by_name(trace)["remember_request"]) == (1000, 0)


@pytest.mark.parametrize("option, message", [
    ("--count=user:swtiches", "user:swtiches: the target has no such function; did you mean "
                              "switches?"),
    ("--count=user:parse", "did you mean shapes::Parser::parse?"),
    ("--count=user:zzzzzz", "for code that comes later, say user:FILE:FUNC"),
    ("--count=user:libc.so.6:mallco", "libc.so.6 has no such function; did you mean malloc?"),
    (f"--count=user:{PLUGIN}:run_plugni", "did you mean run_plugin?"),
    ("--count=user:/no/such/file:f", "there is no such file to read"),
    (f"--count=user:{__file__}:f", "ELF"),
    ("--count=user:libc:strlen", "IFUNC"),
    ("--count=switches", "is not kernel:FUNC, bpf:ID_OR_NAME or user:[FILE:]FUNC"),
    ("--count=user:libc:", "lacks a name"),
    ("--count=kernel:vfs_raed", "did you mean vfs_read?"),
    ("--count=bpf:4000000000", "no such program is loaded"),
    ("--counters=cs,page-fualts", "unknown event 'page-fualts'; did you mean page-faults?"),
    ("--counters=cs,", "is empty"),
    ("--counters=" + ",".join(f"{name}{modifier}" for modifier in ("", ":u", ":k", ":uk")
                              for name in ("cs", "faults", "migrations", "cpu-clock")),
     "at most 10")])
def test_refusals_come_before_the_command_runs(trace, option, message):
    done = record(trace, option, "--", built("shapes"), status=125)
    assert done.stdout == "" and not trace.exists()
    assert message in done.stderr and done.stderr.count("\n") == 1, done.stderr


def test_a_refusal_leaves_a_running_process_alone(trace):
    with started(built("counted"), "wait") as target:
        target.stdout.readline()
        assert "did you mean recurse?" in record(trace, *count("recurs"), "-p", target.pid,
                                                 status=125).stderr
        resume(target)
        assert finish(target)[0] == "done\n"


def test_a_kernel_function_is_counted_or_refused_in_plain_words(trace):
    function = f"{NATIVE.system_call_prefix}sched_setaffinity"
    done = record(trace, f"--count=kernel:{function}", "--", built("counted"), status=None)
    if done.returncode == 0:
        assert calls(by_name(trace)[function]) == (12, 0)
    else:
        assert (done.returncode, done.stdout, done.stderr) == (
            125, "", f"reel-record: cannot count kernel:{function}: this kernel "
            "refuses fentry programs and has no kprobes\n")


def test_the_whole_machine_has_no_user_functions(trace):
    assert "-a cannot count user" in record(trace, "-a", *count("main"), status=125).stderr


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s"]], ids=["whole", "stripped"])
def test_a_go_function_is_refused(trace, tmp_path, flags):
    program = build_go(tmp_path, 'package main\nfunc main() { println("ran") }\n', *flags)
    done = record(trace, *count("main.main"), "--", program, status=125)
    assert "Go moves a call between stacks" in done.stderr and "ran\n" not in done.stderr


def test_the_timer_agrees_with_the_kernels_own_account(trace):
    """A shell's children are part of the target. Python reports the faults of its whole life."""
    script = "import mmap, resource; block = mmap.mmap(-1, 40 << 20); " \
        "block[::4096] = bytes(10240); print(resource.getrusage(0).ru_minflt)"
    with started(RECORD, "-o", trace, "--counters=page-faults,task-clock", "--", "sh", "-c",
                 f"for run in 1 2; do /usr/bin/python3 -Sc '{script}'; done; read end; :") as job:
        wait_until(lambda: len(replay(trace, "--event=counter_snapshot")) >= 3, "the timer ticks")
        own = sum(map(int, finish(job)[0].split()))
    report = reel_json("counters", trace)
    assert own * 0.98 < report["target"]["counters"]["page-faults"]["total"] < own + 1000
    assert report["functions"] == []
    assert replay(trace, "--event=rss")


@does_not_apply_if(HAS_PMU, "this machine has hardware counters")
def test_hardware_counters_without_a_pmu_are_absent(trace):
    done = record(trace, "--counters=cycles,page-faults,LLC-load-misses", *count("touch_pages"),
                  "--", built("counted"))
    assert "this machine cannot count cycles" in done.stderr
    report = reel_json("counters", trace)
    assert report["unavailable"] == ["cycles", "LLC-load-misses"]
    for counters in (report["functions"][0]["counters"], report["target"]["counters"]):
        assert list(counters) == ["wall-time", "page-faults"]
