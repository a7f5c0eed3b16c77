"""reel-record --cpu, on processes that the tests start."""
import os
import shutil
import signal
from collections import Counter

import pytest

from support.harness import RECORD, record, reel, reel_json, run
from support.kernel import CUT, called, check_probed_allocator, check_system_call, samples, under
from support.needs import need_program, needs_root
from support.processes import attached, finish, started, wait_until
from support.reports import OWN_NAMES, replay
from support.targets import built, source_of

pytestmark = needs_root

HOT_SPOTS = built("hot_spots")
AWKWARD = built("awkward_places")


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


@pytest.mark.parametrize("buffer", ["ring", "perf"])
def test_shares_are_within_three_points(trace, buffer):
    result = record(trace, "--cpu=997", "--buffer", buffer, "--", HOT_SPOTS, 1000)
    assert f"next: reel top {trace}" in result.stderr
    top = reel_json("top", trace, OWN_NAMES)
    share = {row["function"]: 100 * row["total"] / top["total"] for row in top["functions"]}
    assert share["three_quarters"] == pytest.approx(75, abs=3)
    assert share["one_quarter"] == pytest.approx(25, abs=3)
    assert top["lost"] == 0 and not under(samples(trace), CUT, "work")


def test_a_sample_says_who_where_and_how_much(trace):
    cpu = max(os.sched_getaffinity(0))
    record(trace, "--cpu-event", "cpu-clock", "--", "taskset", "-c", cpu, HOT_SPOTS, 320, 2)
    events = [event for event in replay(trace, "--event", "cpu_sample")
              if event["command"] == "hot_spots"]
    assert {(event["cpu"], event["period"]) for event in events} == {(cpu, 10**9 // 99)}
    assert len({event["pid"] for event in events}) == 1
    assert len({event["tid"] for event in events}) == 2
    assert "cpu-clock" in reel("info", trace).stdout


def test_attaching_samples_each_thread_once_and_nobody_else(trace):
    def well_sampled():
        counts = Counter(event["tid"] for event in replay(trace, "--event", "cpu_sample"))
        return sum(count >= 100 for count in counts.values())

    with started(HOT_SPOTS, 600000, 3) as first, started(HOT_SPOTS, 600000) as second, \
            started(HOT_SPOTS, 600000):
        wait_until(lambda: len(os.listdir(f"/proc/{first.pid}/task")) == 3, "they run")
        with attached(trace, f"{first.pid},{second.pid}", "--cpu-event", "cpu-clock",
                      "--cpu=499") as recorder:
            wait_until(lambda: well_sampled() >= 4, "each thread has many samples")
            recorder.terminate()
            finish(recorder)
    events = replay(trace, "--event", "cpu_sample")
    threads = {(event["pid"], event["tid"]) for event in events}
    assert Counter(pid for pid, _ in threads) == {first.pid: 3, second.pid: 1}
    for _, tid in threads:
        times = [event["time_ns"] for event in events if event["tid"] == tid]
        gaps = sorted(later - earlier for earlier, later in zip(times, times[1:]))
        assert gaps[len(gaps) // 4] > 1_900_000
    assert not under(samples(trace), CUT)


def test_stacks_are_whole_in_awkward_places(trace):
    record(trace, "--cpu=997", "--", AWKWARD, 200, "system_call", "vdso", "plt_stub",
           "signal_handler", "socket_filter")
    stacks = samples(trace)
    assert under(stacks, "main").total() >= 0.98 * stacks.total()
    check_system_call(stacks)
    assert under(stacks, "main", "plt_stub", "[plt]").total() >= 100
    assert under(stacks, "handle_signal") == \
        under(stacks, "main", "signal_handler", "raise", "handle_signal") != Counter()
    top = reel_json("top", trace, OWN_NAMES)["functions"]
    assert sum(row["self_count"] for row in top if row["module"] == "[vdso]") >= 10
    # The filter's code has no symbol, and must not get that of the BPF program before it.
    callees = called(stacks, "sk_filter_trim_cap_[k]")
    assert callees and not [name for name in callees if name.startswith("bpf_prog_")]


@pytest.mark.parametrize("buffer", ["ring", "perf"])
def test_samples_in_a_probed_function_have_no_trampoline(trace, buffer):
    record(trace, "--cpu=1999", "--heap", "--via", "uprobe", "--buffer", buffer, "--",
           AWKWARD, 500, "allocator")
    check_probed_allocator(trace)


SQL = """create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 from n
    where i < 400000) insert into t select i, hex(randomblob(8)) from n;
    create index j on t(b); select count(distinct substr(b, 1, 5)) from t;"""
PYTHON = """import ast, inspect, json, re, argparse
for _ in range(8):
    json.dumps(re.findall(r"\\w+", ast.unparse(ast.parse(inspect.getsource(argparse)))))"""
STOCK_PROGRAMS = {
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "python3": ["/usr/bin/python3", "-c", PYTHON],
    "cc1plus": ["g++", "-O2", "-S", "-o", "/dev/null", "-D_GNU_SOURCE", "-include", "regex",
                source_of("containers.cpp")],
}


@pytest.mark.parametrize("name", STOCK_PROGRAMS)
def test_stacks_of_stock_programs_are_whole(trace, name):
    need_program(STOCK_PROGRAMS[name][0])
    user = Counter()
    # A fast machine takes several runs to give enough samples for these shares.
    while user.total() <= 200:
        record(trace, "--cpu=997", "--", *STOCK_PROGRAMS[name])
        stacks = under(samples(trace), name)
        assert stacks
        user.update({stack: count for stack, count in stacks.items() if "_[k]" not in stack[1]})
    assert under(user, CUT).total() <= 0.01 * user.total()
    assert under(user, "__libc_start_main").total() >= 0.95 * user.total()


def test_short_processes_are_named(trace):
    record(trace, "--cpu=4999", "--", "sh", "-c",
           f"for i in $(seq 20); do {AWKWARD} 4 signal_handler; done")
    assert under(samples(trace), "main", "handle_signal").total() > 50


def test_an_exec_that_changes_privileges_is_still_sampled(trace, tmp_path):
    program = shutil.copy(HOT_SPOTS, tmp_path)
    os.chown(program, 65534, 65534)
    os.chmod(program, 0o4755)
    with started(RECORD, "-o", trace, "--cpu=499", "--", "sh", "-c",
                 f"echo $$; exec {program} 600000") as recorder:
        target = int(recorder.stdout.readline())
        try:
            wait_until(lambda: len(replay(trace, "--event", "cpu_sample")) > 150, "it is sampled")
        finally:
            os.kill(target, signal.SIGKILL)
        finish(recorder, 128 + signal.SIGKILL)
    assert under(samples(trace), "main", "three_quarters").total() > 50


@pytest.mark.parametrize("event", ["page-faults", "faults:p"])
def test_another_event_by_its_name(trace, event):
    record(trace, "--cpu-event", event, "--cpu=20000", "--", built("kernel_objects"))
    stacks = samples(trace)
    assert under(stacks, "_start", "main") and not under(stacks, CUT, "main")
    assert event in reel("info", trace).stdout


def test_no_kernel_address_is_in_a_frame(trace):
    record(trace, "--cpu=997", "--", AWKWARD, 100, "system_call", "socket_filter")
    frames = [frame for event in replay(trace, "--stacks") for frame in event.get("stack", [])]
    assert "read_zero" in {frame["function"] for frame in frames}
    assert max(int(frame["address"], 16) for frame in frames) < 2**32


@pytest.mark.parametrize("arguments, message", [
    (["--cpu-event", "cylces"], "did you mean cycles?"),
    (["--cpu-event", "software/config=999/"], "cannot sample software/config=999/"),
    (["--cpu=0"], "--cpu"),
    (["--cpu", "500"], "a rate is written --cpu=500"),
    (["--cpu", "--cgroup", "/"], "choose one"),
])
def test_bad_requests_are_refused_before_the_command_runs(trace, tmp_path, arguments, message):
    result = record(trace, *arguments, "touch", tmp_path / "ran", status=125)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_bad_targets_are_refused(trace, tmp_path):
    for arguments, message in [(["-a", "--heap"], "would slow the whole machine"),
                               (["--cgroup", tmp_path], "is not a cgroup"),
                               (["--cgroup", tmp_path / "none"], "cannot find the cgroup")]:
        assert message in run(RECORD, "-o", trace, *arguments, status=125).stderr
