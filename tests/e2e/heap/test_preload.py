"""What only the preload path must get right: it lives inside the target, and needs no privilege."""
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import reference_reader
from support.harness import BUILD, RECORD, record, reel, reel_json, run
from support.heap import (assert_flood_is_accounted_for, each_agent, record_heap, room_for,
                          wait_for_pause)
from support.machine import NATIVE
from support.needs import needs_root
from support.processes import finish, resume, started, stop, wait_until
from support.reports import by_function, functions, leaks, replay, site_of
from support.targets import built, compile_target

LIBRARY = BUILD / "bin" / "libreel-heap.so"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] \
    if os.geteuid() == 0 else []
LEAK_BYTES = 4000064


def record_awkward(tmp_path, *arguments, via="preload", **options):
    trace, result = record_heap(tmp_path, via, built("awkward"), *arguments, **options)
    report = leaks(trace)
    assert not report["uncertain"] and "warning" not in result.stderr
    assert by_function(report)["leak_before_libc"] == (7, 1)
    return trace, report, result


def leak_bytes(trace):
    return sum(size for size, _ in by_function(leaks(trace), "leak").values())


@pytest.fixture
def open_folder():
    """Holds the recorder and a sample where any user can run them and write."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        for file in (RECORD, LIBRARY, built("leak")):
            shutil.copy(file, name)
        yield Path(name)


@pytest.mark.parametrize("kind, blocks, processes", [
    ("loader-lock", 2, 1), ("fork-in-threads", 100, 100), ("raw-fork", 3, 2), ("double-fork", 1, 1),
    ("close", 3, 2), ("small-stack", 1, 1), ("crowd", 1500, 1)])
@each_agent
def test_no_deadlock_and_exact_counts(tmp_path, via, kind, blocks, processes):
    trace, report, _ = record_awkward(tmp_path, kind, via=via)
    assert by_function(report)["leak"] == (100 * blocks, blocks)
    assert len({site["pid"] for site in report["sites"] if functions(site)[0] == "leak"}) == \
        processes
    assert reel_json("info", trace)["stacks"]["cut"] == 0


@each_agent
def test_loading_and_unloading_beside_other_threads(tmp_path, via):
    _, report, _ = record_awkward(tmp_path, "load", built("libeager_plugin.so"), via=via)
    assert by_function(report, "libeager_plugin.so") == {
        "leak_in_constructor": (1100, 100), "leak_beside_constructor": (1200, 100),
        "leak_in_destructor": (1300, 100)}
    assert by_function(report)["leak"] == (10000, 100)
    assert not any(site["stack_cut"] for site in report["sites"])


@each_agent
def test_stale_frames_of_the_last_stack_are_not_taken_over(tmp_path, via):
    _, report, _ = record_awkward(tmp_path, "shifted-frames", via=via)
    assert {functions(site)[2]: site["blocks"] for site in report["sites"]
            if functions(site)[0] == "leak"} == {"make_gap": 10000, "make_other_gap": 10000}


@each_agent
def test_wrong_unwind_data_cuts_the_stack_and_spares_the_target(tmp_path, via):
    site = site_of(record_awkward(tmp_path, "wrong-rule", via=via)[1], "leak")
    assert site["stack_cut"] and functions(site)[:2] == ["leak", "call_with_wrong_rule"]


WITHOUT_CYCLES = ["unshare", "--mount", "sh", "-c",
                  'mount -t tmpfs none /sys/devices/system/clocksource && exec "$@"', "sh"]


@pytest.mark.parametrize("cycles", [True, pytest.param(False, marks=needs_root)])
@each_agent
def test_reused_addresses_are_in_order(tmp_path, via, cycles):
    trace = tmp_path / "trace.reel"
    shifted = [] if cycles else ["unshare", "--time", "--fork", "--monotonic", "1000"]
    result = run(*([] if cycles else WITHOUT_CYCLES), RECORD, "-o", trace, "--via", via, "--",
                 *shifted, built("awkward"), "share",
                 env={**os.environ,
                      "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"})
    assert "warning" not in result.stderr
    live, exited, last_thread, handed_over = set(), set(), {}, 0
    events = replay(trace, "--pid", reel_json("info", trace)["processes"][-1]["pid"])
    start = max(index for index, event in enumerate(events) if event["event"] == "exec")
    for event in events[start:]:
        # At its exit, a thread frees its cache, which glibc has not taken from malloc.
        if via == "inject" and event["event"] == "free" and event["address"] not in live:
            assert event["tid"] not in exited, event
            exited.add(event["tid"])
        elif event["event"] in ("alloc", "free"):
            assert (event["address"] in live) == (event["event"] == "free"), event
            live ^= {event["address"]}
            handed_over += last_thread.get(event["address"], event["tid"]) != event["tid"]
            last_thread[event["address"]] = event["tid"]
    assert handed_over and len(live) < 10


@each_agent
def test_10000_threads_in_flat_memory(tmp_path, via):
    trace, report, result = record_awkward(tmp_path, "many-threads",
                                           options=["--buffer-size", "32K"], via=via)
    assert by_function(report)["leak"] == (1000000, 10000)
    early, late = map(int, result.stdout.split())
    # The program's own leak is twice this margin, of which the rings may take half.
    own_early, own_late = map(int, run(built("awkward"), "many-threads").stdout.split())
    assert (late - early) - (own_late - own_early) < 512
    assert reel_json("info", trace)["events"]["free"] >= 200000


@each_agent
def test_thread_is_known_by_its_own_id_and_its_new_name(tmp_path, via):
    trace, _, _ = record_awkward(tmp_path, "rename", via=via)
    [event] = [event for event in replay(trace, "--event", "alloc") if event["size"] == 100]
    assert event["tid"] != event["pid"]
    assert b"renamed" in reference_reader.payloads(trace.read_bytes())


@each_agent
def test_events_survive_sigkill(tmp_path, via):
    trace, report, _ = record_awkward(tmp_path, "die", status=128 + signal.SIGKILL, via=via)
    assert by_function(report)["leak"] == (1000000, 10000)
    assert len(replay(trace, "--event", "exit")) == 2
    reel("verify", trace)


@each_agent
def test_stopped_recorder_counts_every_event_that_it_loses(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "--buffer-size", "64K", "--",
                 built("flood")) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        stop(recorder.pid)
        resume(recorder)
        assert recorder.stdout.readline() == "flooded\n"
        recorder.send_signal(signal.SIGCONT)
        wait_until(lambda: replay(trace, "--event", "loss"), "the loss is written")
        messages = finish(recorder)[1]
    assert_flood_is_accounted_for(trace, messages, ": the recorder was stopped")


@each_agent
def test_small_ring_loses_nothing_while_the_recorder_runs(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("flood"), options=["--buffer-size", "4K"])
    info = reel_json("info", trace)
    assert (info["events"]["alloc"] + info["events"]["free"], info["lost"]) == (80002, 0)


@pytest.mark.parametrize("ending", ["killed", "duration"])
@each_agent
def test_target_and_its_later_programs_run_on_without_the_recorder(tmp_path, via, ending):
    trace = tmp_path / "trace.reel"
    script = f"{built('steady')} 2 300000 && {built('leak')} && env -i /bin/echo after"
    options = ["-d", "1s"] if ending == "duration" else []
    with started(RECORD, "-o", trace, "--via", via, *options, "--", "sh", "-c", script,
                 env={**os.environ, "TMPDIR": tmp_path}) as recorder:
        if ending == "killed":
            wait_for_pause(trace, 4001)
            recorder.kill()
        else:
            while "waiting for" not in (line := recorder.stderr.readline()):
                assert line
        assert finish(recorder, -signal.SIGKILL if ending == "killed" else 0) == \
            ("ready\ndone\nafter\n", "")
    assert list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize("seed", range(3))
def test_target_that_damages_the_shared_memory(tmp_path, seed):
    trace, result = record_heap(tmp_path, "preload", BUILD / "tests" / "scribble", seed,
                                errors="replace")
    assert "has overwritten the memory that it shares" in result.stderr
    reel("verify", trace)
    info = reel_json("info", trace)
    assert {gap["reason"] for gap in info["gaps"]} == {"the process overwrote its events"}
    report = leaks(trace, "--pid", info["processes"][0]["pid"])
    assert by_function(report) == {"leak_after_damage": (4242, 1)}


def test_target_that_overwrites_only_the_order_to_stop(tmp_path):
    trace, result = record_heap(tmp_path, "preload", BUILD / "tests" / "scribble", 0, 4)
    assert "has overwritten the memory that it shares" in result.stderr
    assert reel_json("info", trace)["gaps"]


def test_ordinary_user(open_folder):
    trace = open_folder / "trace.reel"
    run(*AS_NOBODY, "./reel-record", "--", "sh", "-c", "./leak; ./leak", cwd=open_folder)
    assert leak_bytes(trace) == 2 * LEAK_BYTES
    assert [event["status"] for event in replay(trace, "--event", "exit")] == [0, 0, 0]
    assert len(replay(trace, "--event", "fork")) == 2


@needs_root
@pytest.mark.parametrize("mode, message", [(0o644, "wrote"), (0o600, "using uprobes")])
def test_command_of_another_user(open_folder, mode, message):
    (open_folder / LIBRARY.name).chmod(mode)
    result = run("./reel-record", "--user", "65534", "--", "./leak", cwd=open_folder)
    assert message in result.stderr.splitlines()[0]
    assert leak_bytes(open_folder / "trace.reel") == LEAK_BYTES


def build_unsuitable(folder, kind):
    flags = {"static": ["-static"], "sanitizer": ["-fsanitize=address"], "setuid": []}[kind]
    (folder / "leak").unlink()
    program = compile_target(folder, "leak.c", *flags)
    if kind == "setuid":
        os.chown(program, 65533, 65533)
        program.chmod(0o4755)
    return program


UNSUITABLE = ["static", "sanitizer", pytest.param("setuid", marks=needs_root)]
NO_LEAK_CHECK = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.parametrize("kind", UNSUITABLE)
def test_unsuitable_program_runs_and_is_named_as_unseen(open_folder, kind):
    program = build_unsuitable(open_folder, kind)
    # A static program gets the injected agent if it is the command itself.
    for command in [[program]] * (kind != "static") + [["sh", "-c", f"{program}; exec {program}"]]:
        result = run(*AS_NOBODY, "./reel-record", "--", *command, cwd=open_folder,
                     env=NO_LEAK_CHECK)
        report = reel("leaks", open_folder / "trace.reel", "--json")
        for messages in (result.stderr, report.stderr):
            assert f"the heap of {program} is unseen" in messages and kind in messages
        # What the shell held at its exec is no leak.
        assert leaks(open_folder / "trace.reel")["bytes"] == 0
    assert " an unknown program (exec at " in reel("info", open_folder / "trace.reel").stdout


@needs_root
@pytest.mark.parametrize("kind, way",
                         [("static", "injecting the agent"), ("sanitizer", "using uprobes")])
def test_unsuitable_command_is_seen_in_another_way(open_folder, kind, way):
    trace, result = record_heap(open_folder, "preload", build_unsuitable(open_folder, kind),
                                env=NO_LEAK_CHECK)
    assert way in result.stderr
    assert by_function(leaks(trace))["remember_request"] == (4000000, 1000)


@pytest.mark.parametrize("script", [
    "os.execve(leak, [leak], {})",
    "os.execve(os.open(leak, os.O_RDONLY), [leak], {})",
    "os.waitpid(os.posix_spawn(leak, [leak], {}), 0)",
    "subprocess.run([leak], env={'LD_PRELOAD': 'libjemalloc.so.2'})",
    "os.system(leak)",
    "from ctypes import *; CDLL(None).syscall(59, leak.encode(), (c_char_p * 2)(b'leak'), None)",
    "subprocess.run(['sh', '-c', 'ulimit -Sf 1; env -i ' + leak])"])
@each_agent
def test_exec_is_followed_whatever_the_environment(tmp_path, via, script):
    trace, result = record_heap(tmp_path, via, "/usr/bin/python3", "-S", "-c",
                                f"import os, subprocess; leak = '{built('leak')}'; {script}")
    assert leak_bytes(trace) == LEAK_BYTES and "warning" not in result.stderr


@pytest.mark.parametrize("command, cause", [
    (["/usr/bin/python3", "-c", "import os; os.environ.clear(); os.system('true')"], "LD_PRELOAD"),
    (["sh", "-c", "ulimit -f 1; /bin/true"], "limit on file size"),
    ([built("awkward"), "strict"], "strict seccomp"),
    pytest.param(["unshare", "--net", "true"], "network namespace", marks=needs_root)])
def test_what_cannot_be_followed_is_named(tmp_path, command, cause):
    [warning, _] = record_heap(tmp_path, "preload", *command)[1].stderr.splitlines()
    assert "is unseen" in warning and cause in warning


def test_allocator_in_the_program_itself_needs_no_privileges(open_folder):
    shutil.copy(built("own_allocator"), open_folder)
    for command in (["./own_allocator"], ["env", "./own_allocator"]):
        result = run(*AS_NOBODY, "./reel-record", "--", *command, cwd=open_folder, status=7)
        assert "warning" not in result.stderr
        assert by_function(leaks(open_folder / "trace.reel"))["leak_malloc"] == (301, 1)


def test_loader_as_a_program(tmp_path):
    assert "libreel" not in record_heap(tmp_path, "preload", "ldd", built("leak"))[1].stdout
    trace, _ = record_heap(tmp_path, "preload", NATIVE.loader, built("leak"))
    assert leak_bytes(trace) == LEAK_BYTES and " leak, " in reel("leaks", trace).stdout
    assert reel_json("info", trace)["stacks"]["cut"] == 0


def test_own_preload_is_kept(tmp_path):
    result = record(tmp_path / "trace.reel", "--", "sh", "-c", "grep -c jemalloc /proc/self/maps",
                    env={**os.environ, "LD_PRELOAD": "libjemalloc.so.2"})
    assert int(result.stdout) > 0


def test_cxx_library_that_comes_with_dlopen(tmp_path):
    (tmp_path / "late.cpp").write_text("""#include <new>
        char *volatile sink;
        extern "C" int leak_late(unsigned long size) {
            delete[] (sink = new char[55]);
            try { sink = new char[size]; return 0; } catch (std::bad_alloc &) { return 1; }
        }""")
    run("c++", "-O2", "-shared", "-fPIC", "late.cpp", "-o", "late.so", cwd=tmp_path)
    script = ("from ctypes import *; late = CDLL('./late.so').leak_late; "
              "print(late(c_ulong(77)), late(c_ulong(1 << 60)))")
    trace, result = record_heap(tmp_path, "preload", "/usr/bin/python3", "-c", script, cwd=tmp_path)
    assert result.stdout == "0 1\n"
    assert by_function(leaks(trace), "late.so") == {"leak_late": (77, 1)}


@needs_root
def test_pids_in_a_namespace_are_the_recorders(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--", "unshare", "--pid", "--fork", "--kill-child",
                 "--mount-proc", built("steady"), 2, 2000) as recorder:
        pid = wait_for_pause(trace, 4001)
        assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
        finish(recorder)
    assert by_function(leaks(trace, "--pid", pid))["leak_steadily"] == (96, 4)


def test_attaching_is_refused():
    assert "needs a command" in run(RECORD, "--via", "preload", "-p", 1, status=125).stderr


@needs_root
def test_bpf_source_beside_it(tmp_path):
    trace, result = record_heap(tmp_path, "preload", "sh", "-c",
                                f"{built('steady')} 4 200000; {built('leak')}",
                                options=["--heap", "--cpu=997"])
    report = leaks(trace)
    assert by_function(report)["leak_steadily"] == (24 * 800, 800) and not report["uncertain"]
    assert leak_bytes(trace) == LEAK_BYTES and "warning" not in result.stderr
    events = reel_json("info", trace)["events"]
    assert events["cpu_sample"] > 0 and events["free"] > 800000


@needs_root
def test_every_stack_of_a_busy_program_is_as_through_uprobes(tmp_path):
    """Uprobes walk each stack in full, and so check what the library takes over or recognises."""
    query = ("create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 from n "
             "where i < 6000) insert into t select i, printf('%d', i * 7919 % 1000) from n; "
             "create index i on t(b); select count(distinct upper(b)) from t;")
    stacks = []
    for via in ("preload", "uprobe"):
        trace, result = record_heap(tmp_path, via, "sqlite3", ":memory:", query,
                                    options=room_for(64000, via))
        assert result.stdout == "1000\n" and reel_json("info", trace)["events"]["alloc"] > 1000
        stacks.append(sorted(reel("folded", trace, "--of", "allocations").stdout.splitlines()))
    assert stacks[0] == stacks[1]
