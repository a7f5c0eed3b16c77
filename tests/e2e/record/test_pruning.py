"""The recorder drops the rows that nothing needs, gives their ids to others, and stays exact."""
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

from support.ageing import run_phases
from support.harness import BUILD, RECORD, reel, reel_json, run
from support.heap import each_path, room_for
from support.needs import needs_root
from support.processes import finish, resume, started, wait_until
from support.reports import OWN_NAMES, functions, leaks, site_of, up_to_main
from support.targets import built

DEPTH = 96  # the calls of zero() and one() in each of ever_new's stacks
PHASES = 12
NUMBERS = 800


@contextmanager
def rotating(tmp_path, *arguments):
    """Afterwards, its `ids` has the size of each table at each sweep."""
    with started(RECORD, "-o", tmp_path / "trace.reel", "--rotate", "1G", *arguments,
                 env={**os.environ, "REEL_DEBUG": "1"}) as recorder:
        recorder.files = [tmp_path / "trace.0001.reel"]
        yield recorder
        recorder.ids = {}
        for table, count in re.findall(r"swept the (\w+): \d+ ids of (\d+)", finish(recorder)[1]):
            recorder.ids.setdefault(table, []).append(int(count))


def end_file(recorder):
    """All events so far are in the files once this returns."""
    recorder.files.append(recorder.files[0].with_name(f"trace.{len(recorder.files) + 1:04}.reel"))
    recorder.send_signal(signal.SIGUSR1)
    wait_until(recorder.files[-1].exists, "the next file starts", interval=0.01)


def record_ever_new(tmp_path, options, mode):
    """Each phase gets a file of its own."""
    with rotating(tmp_path, *options, "--", built("ever_new"), NUMBERS, mode) as recorder:
        pids = set()
        try:
            for _ in range(PHASES):
                resume(recorder)
                pids.add(int(recorder.stdout.readline()))
                end_file(recorder)
                resume(recorder)
        finally:
            for pid in pids:
                Path(f"/tmp/perf-{pid}.map").unlink()
    return recorder


def calls_for(number):
    """From main inwards."""
    return ["main", "take_numbers", *(["zero", "one"][number >> bit & 1] for bit in range(DEPTH)),
            f"jit_{number}"]


def numbered_stacks(file, cost):
    """The value of each number's stack, which must be the one that the number spells."""
    values = {}
    for line in reel("folded", file, "--of", cost, OWN_NAMES).stdout.splitlines():
        stack, value = line.rsplit(" ", 1)
        if match := re.search(r";(main;.*;jit_(\d+))(;|$)", stack):
            assert match[1].split(";") == calls_for(int(match[2]))
            values[int(match[2])] = int(value)
    return values


def size_of(number):
    return 100 + number % 1000


def assert_ids_were_reused(recorder, numbers):
    """Each number makes over 80 rows of stacks, and one frame."""
    assert len(recorder.ids["stacks"]) >= 4
    assert max(recorder.ids["stacks"]) < 80 * numbers * 2 / 3
    assert max(recorder.ids["frames"]) < numbers * 2 / 3
    assert max(recorder.ids["strings"]) < numbers * 2 / 3


@each_path
def test_every_file_names_old_leaks_and_new_stacks(tmp_path, via):
    # An agent's ring refers to its last 32,768 stacks, but only while its process lives.
    forks = via != "uprobe"
    recorder = record_ever_new(tmp_path, ["--via", via, *room_for(32 * NUMBERS, via)],
                               "fork" if forks else "stay")
    assert_ids_were_reused(recorder, PHASES * NUMBERS)
    for phase, file in enumerate(recorder.files[:PHASES]):
        numbers = range(phase * NUMBERS, (phase + 1) * NUMBERS)
        assert numbered_stacks(file, "allocated") == {each: size_of(each) for each in numbers}
        report = leaks(file)
        assert up_to_main(site_of(report, "leak_at_start")) == ["leak_at_start", "main"]
        leaked = {site["bytes"]: up_to_main(site)[::-1] for site in report["sites"]
                  if functions(site)[0] == f"jit_{numbers.start}"}
        assert leaked == {size_of(numbers.start): calls_for(numbers.start)}
        if not forks:
            assert numbered_stacks(file, "leaked") == \
                {each: size_of(each) for each in range(0, numbers.stop, NUMBERS)}
    assert ";main;recur 13\n" in reel("folded", recorder.files[8], "--of", "allocated").stdout


@needs_root
def test_every_file_names_new_samples_and_waits(tmp_path):
    recorder = record_ever_new(tmp_path, ["--cpu=10000", "--off-cpu"], "spin")
    sampled = 0
    for phase, file in enumerate(recorder.files[:PHASES]):
        numbers = numbered_stacks(file, "cpu")
        assert numbers and {number // NUMBERS for number in numbers} == {phase}
        sampled += len(numbers)
        assert re.search(r";main;take_numbers;read;entry_SYSCALL",
                         reel("folded", file, "--of", "off-cpu", OWN_NAMES).stdout)
        assert reel_json("info", file)["complete"]
    assert len(recorder.ids["stacks"]) >= 4
    assert max(recorder.ids["stacks"]) < 80 * sampled


RENAMING = """
import os
def seldom(size):
    return bytearray(size)
name = os.open("/proc/self/comm", os.O_WRONLY)
for phase in range(5):
    os.read(0, 1)
    if phase % 4 == 0:
        seldom(7000 + phase)
    for number in range(3000):
        os.write(name, b"%d.%d" % (phase, number))
        bytearray(1000)
    print("done", flush=True)
os.read(0, 1)
"""


@needs_root
def test_a_python_frame_that_was_described_once_outlasts_the_sweeps(tmp_path):
    with rotating(tmp_path, "--via", "uprobe", *room_for(40000), "--", "/usr/bin/python3", "-S",
                  "-c", RENAMING) as recorder:
        for _ in range(5):
            run_phases(recorder)
            end_file(recorder)
    assert len(recorder.ids["frames"]) >= 2
    assert re.search(r"<module>[^;]*;seldom\b.* 7005\n",
                     reel("folded", recorder.files[4], "--of", "allocated", OWN_NAMES).stdout)


def describe(trace):
    """Each event on a line, with its thread's name in hexadecimal."""
    return run(BUILD / "tests" / "trace_tool", "describe", trace).stdout


@each_path
def test_threads_keep_their_identity_when_the_ids_of_ended_ones_are_reused(tmp_path, via):
    with rotating(tmp_path, "--via", via, "--", built("turnover"), 1000, 1) as recorder:
        for _ in range(9):
            run_phases(recorder)
            end_file(recorder)
    assert len(recorder.ids["threads"]) >= 3 and max(recorder.ids["threads"]) < 8000

    first = re.findall(r"^(?:live )?event \w+ 0 \w+ \w+ b by \w+ 0 ' thread .*?'(\w+) frame",
                       describe(recorder.files[-1]), re.MULTILINE)
    assert {bytes.fromhex(name) for name in first} == {b"first"}
    named = re.findall(r"^event \w+ 0 \w+ \w+ (\w+) by \w+ 0 ' thread .*?'6e(\w+) frame",
                       "".join(map(describe, recorder.files)), re.MULTILINE)
    assert len(named) >= 9000
    assert all(int(size, 16) == int(bytes.fromhex(number)) for size, number in named)
