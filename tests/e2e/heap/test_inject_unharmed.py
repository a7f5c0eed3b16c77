"""The target runs on as it would have, however often the agent comes and goes, and however."""
import itertools
import os
import signal
from pathlib import Path

import pytest

from support.harness import record, reel_json
from support.heap import ALLOCATORS
from support.needs import IS_THOROUGH, sample_of
from support.processes import attached, code_of, finish, resume, started, wait_until
from support.reports import by_function, leaks, leaks_so_far
from support.targets import built, compile_on_musl, compile_target

BRIEFLY = ["--via", "inject", "-d", "1ms"]

CYCLES = 200 if IS_THOROUGH else 60


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]


def mappings_of(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def ready(process):
    assert process.stdout.readline() == "ready\n"
    return process


def record_until_killed(trace, pid, step, **variables):
    """Returns False if the recorder has come to its end in fewer steps."""
    environment = {**os.environ, "LD_PRELOAD": str(built("libsudden_death.so")), "STEP": str(step),
                   "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}
    status = record(trace, *BRIEFLY, "-p", pid, env=environment, status=None).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0


def outcome_of_sleeper(call, disturb):
    with started(built("sleeper"), call) as target:
        ready(target)
        wait_until(lambda: state_of(target.pid) == ("R" if call == "registers" else "S"),
                   "it is in its call", interval=0.001)
        result = disturb(target.pid)
        target.send_signal(signal.SIGUSR1)
        return result, finish_without_input(target)


def finish_without_input(target):
    output = target.stdout.read()
    assert target.wait() == 0, output
    return output


def stop_and_continue(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T", "it has stopped", interval=0.001)
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: state_of(pid) in "SZ", "it sleeps again", interval=0.001)


def attach_and_detach(tmp_path, pid):
    record(tmp_path / "trace.reel", *BRIEFLY, "-p", pid)
    wait_until(lambda: state_of(pid) in "SZ", "it sleeps again", interval=0.001)


@pytest.mark.parametrize("call", ["read", "poll", "ppoll", "nanosleep", "futex", "pause",
                                  "sigsuspend", "sigwaitinfo", "epoll_wait", "epoll_pwait"])
def test_blocked_call_is_not_disturbed(tmp_path, call):
    """SIGSTOP makes the last three fail."""
    undisturbed = outcome_of_sleeper(call, lambda pid: None)
    assert outcome_of_sleeper(call, lambda pid: attach_and_detach(tmp_path, pid)) == undisturbed


def test_call_with_a_time_limit_of_its_own_ends_as_after_sigstop(tmp_path):
    """Starting it again would start its time again."""
    def disturb(pid):
        record(tmp_path / "trace.reel", *BRIEFLY, "-p", pid)
        wait_until(lambda: state_of(pid) == "Z", "it has ended", interval=0.001)
    outcome = outcome_of_sleeper("epoll_with_limit", stop_and_continue)
    assert "Interrupted system call, signal 0" in outcome[1]
    assert outcome_of_sleeper("epoll_with_limit", disturb) == outcome


@pytest.mark.parametrize("call", ["registers", "nanosleep", "sigsuspend"])
def test_recorder_that_is_killed_at_any_step_leaves_a_thread_as_it_was(tmp_path, call):
    _, undisturbed = outcome_of_sleeper(call, lambda pid: None)

    def kill_recorder(pid, step):
        was_killed = record_until_killed(tmp_path / "trace.reel", pid, step)
        if call != "registers":
            wait_until(lambda: state_of(pid) in "SZ", "it sleeps again", interval=0.001)
        return was_killed

    for step in itertools.count(1):
        was_killed, output = outcome_of_sleeper(call, lambda pid: kill_recorder(pid, step))
        assert output == undisturbed, f"after step {step}"
        if not was_killed:
            break
    assert step > 100


@pytest.mark.parametrize("call", ["read", *["nanosleep", "epoll_wait", "ppoll"] * IS_THOROUGH])
def test_signal_at_any_step_ends_a_blocked_call(tmp_path, call):
    """A call that went on after the handler would never end."""
    _, undisturbed = outcome_of_sleeper(call, lambda pid: None)
    for step in sample_of(range(1, 100), 50):
        with started(built("sleeper"), call) as target:
            ready(target)
            wait_until(lambda: state_of(target.pid) == "S", "it is in its call", interval=0.001)
            record_until_killed(tmp_path / "t.reel", target.pid, step, TARGET=str(target.pid))
            wait_until(lambda: state_of(target.pid) == "Z", f"it has ended, at step {step}")
            assert finish_without_input(target) == undisturbed, f"after step {step}"


def test_whatever_a_killed_recorder_leaves_the_next_one_records_and_restores(tmp_path):
    trace = tmp_path / "trace.reel"
    for step in itertools.count(1):
        with started(built("steady"), 2, 10) as target:
            untouched = code_of(ready(target).pid)
            was_killed = record_until_killed(trace, target.pid, step)
            assert "warning: process" not in record(trace, *BRIEFLY, "-p", target.pid).stderr
            # The stub of a first load may stay behind, in the unused end of a module's last page.
            assert [code[:-1024] for code in code_of(target.pid)] == \
                [code[:-1024] for code in untouched], f"after step {step}"
            assert "reel-heap" not in mappings_of(target.pid) or was_killed
            with attached(trace, target.pid, "--via", "inject") as recorder:
                assert finish(target)[0] == "done\n"
                finish(recorder)
        assert by_function(leaks(trace))["leak_at_end"] == (88, 1), f"after step {step}"
        if not was_killed:
            break
    assert step > 100


@pytest.mark.parametrize("allocator", ["glibc", "static", *["linked", *ALLOCATORS] * IS_THOROUGH])
def test_many_cycles_on_a_restless_target(tmp_path, allocator):
    """Every fifth recorder is killed, each at another step."""
    trace = tmp_path / "trace.reel"
    flags = {"static": ["-static"], "linked": ["-l:libjemalloc_pic.a"]}.get(allocator)
    program = compile_target(tmp_path, "restless.cpp", *flags) if flags else built("restless")
    environment = {**os.environ, "LD_PRELOAD": allocator if allocator in ALLOCATORS else "",
                   "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD": str(1 << 63 - 1)}
    # mimalloc ends the process where the others throw, and two cannot allocate after a fork.
    abilities = ["throws"] * ("mimalloc" not in allocator) + \
        ["forks"] * (allocator in ("glibc", "static", "linked", ALLOCATORS[0]))
    allocations = 0
    with started("nice", program, *abilities, env=environment, stderr=None) as target:
        untouched = code_of(ready(target).pid)
        for cycle in range(CYCLES):
            if cycle % 5 == 3:
                record_until_killed(trace, target.pid, 466 * cycle // CYCLES)
                continue
            sampling = ["--sample", "64K"] * (cycle % 2)
            messages = record(trace, *BRIEFLY, *sampling, "-p", target.pid).stderr
            assert f"process {target.pid}" not in messages and target.poll() is None, messages
            allocations += cycle % 10 == 0 and reel_json("info", trace)["events"]["alloc"]
        assert [code[:-1024] for code in code_of(target.pid)] == [code[:-1024]
                                                                  for code in untouched]
        assert finish(target)[0] == "unharmed\n"
    assert allocations


def test_many_cycles_on_musl(tmp_path):
    with started(compile_on_musl(tmp_path, "steady.c"), 4, 10) as target:
        untouched = code_of(ready(target).pid)
        for _ in range(CYCLES):
            assert "warning: process" not in record(tmp_path / "t", *BRIEFLY, "-p",
                                                    target.pid).stderr
        assert code_of(target.pid) == untouched
        assert finish(target)[0] == "done\n"


@pytest.mark.parametrize("where", ["handler", "stopped"])
def test_thread_between_the_replaced_instructions_is_moved(tmp_path, where):
    trace = tmp_path / "trace.reel"
    # The kernel ignores SIGTSTP in a process group that is orphaned.
    with started(built("in_prologue"), where, process_group=0) as target:
        ready(target)
        wait_until(lambda: state_of(target.pid) == ("T" if where == "stopped" else "S"), "it waits")
        with attached(trace, target.pid, "--via", "inject") as recorder:
            if where == "stopped":
                wait_until(lambda: state_of(target.pid) == "T", "it is stopped again")
                target.send_signal(signal.SIGCONT)
            assert finish(target)[0] == "unharmed\n"
            finish(recorder)
    assert by_function(leaks(trace))["leak_after_prologue"] == (48, 1)


def test_detaching_restores_children_too_and_a_second_attach_adds_nothing(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("workers"), 1) as master:
        untouched = code_of(ready(master).pid)
        with attached(trace, master.pid, "--via", "inject", "--children") as recorder:
            resume(master)
            ready(master)
            children = Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text().split()
            family = [master.pid, *children]
            assert len(family) == 3 and untouched not in map(code_of, family)
            recorder.send_signal(signal.SIGINT)
            finish(recorder)
        assert list(map(code_of, family)) == [untouched] * 3
        left = list(map(mappings_of, family))
        assert "reel-heap" not in str(left)
        record(trace, *BRIEFLY, "--children", "-p", master.pid)
        assert list(map(mappings_of, family)) == left
        assert finish(master)[0] == "done\n"


def test_agent_goes_dormant_when_the_recorder_is_killed(tmp_path):
    def backlog(pid):
        lines = iter(Path(f"/proc/{pid}/smaps").read_text().splitlines())
        return sum(int(next(field for field in lines if field.startswith("Rss:")).split()[1])
                   for line in lines if "reel-heap" in line)

    trace = tmp_path / "trace.reel"
    with started(built("steady"), 2, 200000) as target:
        with attached(trace, ready(target).pid, "--via", "inject") as recorder:
            wait_until(lambda: leaks_so_far(trace) or backlog(target.pid), "the agent has started")
            recorder.kill()
            recorder.wait()
        # The first call after the death finds it out. An agent that went on would fill its rings.
        before = backlog(target.pid)
        resume(target)
        wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 1, "the work is done")
        assert backlog(target.pid) <= before + 64
        assert finish(target)[0] == "done\n"
