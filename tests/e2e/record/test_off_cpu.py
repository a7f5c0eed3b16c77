"""reel-record --off-cpu, on processes that the tests start."""
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import reference_reader
from support.harness import BUILD, record, reel, reel_json, run
from support.needs import needs_root
from support.processes import attached, finish, started, stop, wait_until
from support.reports import replay
from support.targets import built
from support.waits import check_idle_scene, check_lock_scene, stacks, top

pytestmark = needs_root

WAITS = built("waits")


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


@contextmanager
def idle_scene(pool):
    def all_wait():
        tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
        return all((task / "stat").read_text().split()[2] == "S" for task in tasks)

    with started(WAITS, "idle", pool) as target:
        assert target.stdout.readline() == "ready\n"
        wait_until(all_wait, "all threads wait", interval=0.01)
        yield target


@pytest.mark.parametrize("buffer", ["ring", "perf"])
def test_a_locks_waiters_lead_and_each_threads_times_add_up(trace, buffer):
    result = record(trace, "--off-cpu", "--cpu=1999", "--buffer", buffer, "--", WAITS, "lock", 3)
    assert f"next: reel top --of off-cpu {trace}" in result.stderr
    for life, thread in check_lock_scene(trace, result.stdout, 3):
        # The kernel takes the time from a wake-up to the switch that it causes for CPU time.
        assert abs(thread["run_queue_ns"] - life.in_run_queue) <= 0.1 * life.length, life
    assert reference_reader.describe(trace.read_bytes()) == \
        run(BUILD / "tests" / "trace_tool", "describe", trace).stdout.splitlines()


def test_short_waits_are_sampled_without_bias(trace):
    """The two places take turns, which sampling by count or at a fixed stride would not survive."""
    result = record(trace, "--off-cpu=2ms", "--", WAITS, "mixed", 2000)
    report = top(trace)
    for function, expected in zip(("brief_sleep", "longer_sleep"), map(int, result.stdout.split())):
        row = report["by_name"][function]
        assert abs(row["total"] - expected) <= 2 * row["self_margin"] + 0.15 * expected
    sampled = [event for event in replay(trace, "--event", "wait")
               if event["off_cpu_ns"] != event["length_ns"]]
    assert 100 < len(sampled) and all(event["length_ns"] <= 2_001_000 for event in sampled)
    assert report["margin"] > 0 and "short waits are estimated" in report["warnings"][0]


def test_with_a_length_of_0_every_wait_is_kept(trace):
    result = record(trace, "--off-cpu=0", "--", WAITS, "mixed", 1000)
    assert top(trace)["margin"] == 0
    sleeps = [event for event in replay(trace, "--event", "wait") if event["state"] != "runnable"]
    # A few more come before the scene, and as the process ends.
    assert len(sleeps) == pytest.approx(int(result.stdout.split()[2]), abs=20)


def test_each_child_process_has_its_waits(trace):
    record(trace, "--off-cpu=0", "--", "sh", "-c", "for i in 1 2 3 4 5; do sleep 0.2; done")
    sleeps = [event for event in replay(trace, "--event", "wait", "--command", "sleep")
              if event["state"] == "sleeping" and event["length_ns"] > 10**8]
    assert len({event["pid"] for event in sleeps}) == len(sleeps) == 5


def test_threads_that_were_blocked_already_count_with_their_stacks(trace):
    with idle_scene(200) as target:
        record(trace, "--off-cpu", "-d", "1s", "-p", target.pid)
    report = check_idle_scene(trace, pool=200)
    assert report["by_name"]["lock_both"]["self"] >= 2 * 10**9
    assert any("--ignore 'wait_for_work' leaves out 200 " in warning
               for warning in report["warnings"])
    assert top(trace, "--ignore", "wait_for_work")["functions"][0]["function"] == "lock_both"
    written = reel_json("info", trace)["events"]["wait"]
    assert written == len(replay(trace, "--event", "wait")) < 600


def test_threads_that_only_the_agents_arrival_woke_never_ran(trace):
    with idle_scene(200) as target:
        record(trace, "--heap", "--via", "inject", "--off-cpu", "-d", "300ms", "-p", target.pid)
    check_idle_scene(trace, pool=200)


def test_every_rotated_file_has_its_share(trace):
    with idle_scene(3) as target, \
            attached(trace, target.pid, "--off-cpu", "--rotate", "1M") as recorder:
        for count in (2, 3):
            latest = max(trace.parent.glob("*.reel"))
            wait_until(lambda: len(replay(latest, "--event", "wait")) > 15,
                       "the file has some length")
            recorder.send_signal(signal.SIGUSR1)
            wait_until(lambda: len(list(trace.parent.glob("*.reel"))) == count, "it has rotated")
        recorder.terminate()
        finish(recorder)
    files = sorted(trace.parent.glob("*.reel"))
    parts = [check_idle_scene(file, pool=3)["by_name"]["wait_for_work"]["self"] for file in files]
    assert sum(parts) == check_idle_scene(*files, pool=3)["by_name"]["wait_for_work"]["self"]


def test_a_flight_recorders_dump_has_the_waits_from_before_its_window(trace):
    with idle_scene(3) as target, \
            attached(trace, target.pid, "--off-cpu", "--keep", "1s") as recorder:
        parts = trace.with_name(trace.name + ".parts")
        first = min(parts.glob("*.reel"))
        wait_until(lambda: not first.exists(), "the first part is dropped")
        recorder.send_signal(signal.SIGUSR1)
        [dump] = wait_until(lambda: list(trace.parent.glob("*.reel")), "it has dumped")
        assert check_idle_scene(dump, pool=3)["from_ns"] > 0
        recorder.terminate()
        finish(recorder)


def test_loss_is_counted_and_leaves_the_other_waits_whole(trace):
    """While the recorder is stopped, the ticker's waits overflow the buffer."""
    def ticks():
        tasks = Path(f"/proc/{target.pid}/task").iterdir()
        return max(int((task / "schedstat").read_text().split()[2]) for task in tasks)

    with idle_scene(40) as target, \
            attached(trace, target.pid, "--off-cpu", "--buffer-size", "4K") as recorder:
        wait_until(lambda: reel("top", trace, "--focus", "wait_for_work", status=None).stdout
                   .count("40 threads"), "the pool is known")
        stop(recorder.pid)
        enough = ticks() + 30
        wait_until(lambda: ticks() > enough, "the buffer is full")
        recorder.send_signal(signal.SIGCONT)
        recorder.terminate()
        finish(recorder)
    report = check_idle_scene(trace, pool=40)
    assert report["lost"] > 0 and report["uncertain"]
    [ticker] = [thread for thread in report["threads"] if thread["name"] == "ticker"]
    assert ticker["blocked_ns"] + ticker["run_queue_ns"] < report["to_ns"]


def test_a_stopped_process_is_told_from_a_sleeping_one(trace):
    with started(built("hot_spots"), 600000) as target:
        stop(target.pid)
        record(trace, "--off-cpu", "-d", "100ms", "-p", target.pid)
    [event] = replay(trace, "--event", "wait")
    assert (event["state"], event["began_earlier"], event["goes_on"]) == ("stopped", True, True)


def test_time_in_the_run_queue_has_the_stack_that_was_preempted(trace):
    cpu = max(os.sched_getaffinity(0))
    record(trace, "--off-cpu", "--", "taskset", "-c", cpu, built("hot_spots"), 200, 3)
    queued = [(frames, value) for frames, value in stacks(trace) if frames[-1] == "[run queue]"]
    assert sum(value for _, value in queued) == top(trace)["run_queue_ns"] > 2 * 10**8
    assert sum(value for frames, value in queued if "work" in frames) > 2 * 10**8


def test_it_combines_with_the_heap(trace):
    result = record(trace, "--off-cpu", "--heap", "--cpu=1999", "--", WAITS, "lock", 1)
    assert len(result.stdout.splitlines()) == 9
    info = reel_json("info", trace)
    assert info["events"]["alloc"] and info["shortest_exact_wait_ns"] == 10**6
    assert top(trace)["by_name"]["slow_call"]["waits"] >= 6
    reel("verify", trace)


@pytest.mark.parametrize("arguments, message", [
    (["--off-cpu", "5ms"], "a length is written --off-cpu=5ms"),
    (["--off-cpu=5"], "5 needs a unit"),
    (["--off-cpu=0.5"], "0.5 needs a unit"),
    (["--off-cpu=2s"], "--off-cpu"),
    (["--off-cpu=soon"], "soon"),
])
def test_bad_requests_are_refused(trace, arguments, message):
    result = record(trace, *arguments, "true", status=125)
    assert message in result.stderr and result.stderr.count("\n") == 1
