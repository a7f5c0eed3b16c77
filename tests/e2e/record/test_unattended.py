"""--rotate by time, --dump-every, --dump-at-rss and --retain, and restarts with the same -o."""
import json
import os
import signal
import sys
import time

import pytest

from support import ageing
from support.ageing import assert_all_leaks, run_phases
from support.harness import RECORD, REEL, record, reel, reel_json, run
from support.heap import each_path
from support.processes import (finish, read_message, started, stop, wait_for_idle_rounds,
                               wait_until)
from support.reports import leaks_so_far
from support.series import dump, info, names, numbered

MS, MIB = 10**6, 1 << 20

# For each line, it and a child each hold that many MiB.
RESIZER = """
import mmap, os, sys
lines, to_child = os.pipe()
if not os.fork():
    os.close(to_child)
    for line in open(lines):
        held = mmap.mmap(-1, int(line) << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        print("done", flush=True)
    os._exit(0)
for line in sys.stdin:
    held = mmap.mmap(-1, int(line) << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    os.write(to_child, line.encode())
os.close(to_child)
os.wait()
"""


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


def record_run(trace, phases, *options):
    return record(trace, *options, "--", *ageing.command(), input="x" * phases).stderr


def kill_after(trace, phases, files, *options):
    """Kills a recorder once those files have all its events."""
    with ageing.recorded(trace, "preload", *options) as recorder:
        run_phases(recorder, phases)
        wait_until(lambda: leaks_so_far(files).get("leak_in_phase") == (50 * phases, phases),
                   "all is on disk")
        recorder.kill()
        finish(recorder, -signal.SIGKILL)


@each_path
def test_an_idle_target_rotates_by_time(tmp_path, trace, via):
    with ageing.recorded(trace, via, "--rotate", "200ms") as recorder:
        wait_until((tmp_path / "trace.0004.reel").exists, "it has rotated three times")
        run_phases(recorder)
        finish(recorder)
    files = sorted(tmp_path.iterdir())
    assert all(info(path)["duration_ns"] >= 200 * MS for path in files[:-1])
    assert info(*files)["complete"]
    assert_all_leaks(1, files[-1])


@pytest.mark.parametrize("options, rotates", [(["--rotate=24k", "--rotate=1h"], True),
                                              (["--rotate=1m"], False), (["--rotate=9000"], True)])
def test_rotation_by_size_holds_beside_a_time_and_without_a_whole_unit(tmp_path, trace, options,
                                                                       rotates):
    record_run(trace, 5, *options)
    assert (len(names(tmp_path)) > 1) == rotates


def test_dumps_come_at_each_interval_and_the_last_are_retained(tmp_path, trace):
    with ageing.recorded(trace, "preload", "--keep=1h", "--dump-every=200ms",
                         "--retain=2") as recorder:
        run_phases(recorder)
        while len(list(tmp_path.glob("trace.0*"))) < 2 or (tmp_path / "trace.0002.reel").exists():
            read_message(recorder, "wrote the last")
        finish(recorder)
    last = int(names(tmp_path)[-2].split(".")[1])
    assert names(tmp_path) == [*numbered(last - 1, last), "trace.reel"]
    about = info(tmp_path / numbered(last)[0])
    assert about["complete"] and about["end_reason"] == "--dump-every"
    assert about["to_ns"] >= last * 200 * MS


def test_the_sum_of_the_rss_gets_one_dump_for_each_rise_to_the_limit(tmp_path, trace):
    def hold(mebibytes):
        print(mebibytes, file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "done\n"
        time.sleep(0.2)  # The RSS is read ten times a second.
        wait_for_idle_rounds(recorder.pid, 4)

    with started(RECORD, "-o", trace, "--keep=1h", "--sample=1M", "--dump-at-rss=150M", "--",
                 sys.executable, "-S", "-c", RESIZER) as recorder:
        hold(1)
        assert not list(tmp_path.glob("trace.0*"))
        hold(90)
        assert "saving a trace" in read_message(recorder, "the RSS has reached")
        read_message(recorder, "trace.0001.reel")
        time.sleep(1)  # Dumps are at least this far apart.
        hold(100)
        assert not (tmp_path / "trace.0002.reel").exists()
        hold(1)
        hold(90)
        read_message(recorder, "trace.0002.reel")
        finish(recorder)
    assert names(tmp_path) == [*numbered(1, 2), "trace.reel"]
    first = tmp_path / "trace.0001.reel"
    assert info(first)["end_reason"] == "--dump-at-rss was reached"
    sizes = {event["pid"]: event["bytes"] for event in
             map(json.loads, reel("replay", first, "--event=rss", "--json").stdout.splitlines())}
    assert max(sizes.values()) < 150 * MIB <= sum(sizes.values())


def test_rotation_retains_the_last_files_and_a_restart_numbers_on(tmp_path, trace):
    record_run(trace, 10, "--rotate=24K", "--retain=3")
    last = int(names(tmp_path)[-1].split(".")[1])
    assert last > 3 and names(tmp_path) == numbered(last - 2, last - 1, last)
    assert_all_leaks(10, *tmp_path.iterdir())

    [earlier, latest] = (tmp_path / name for name in numbered(last, last + 1))
    assert f"next: reel leaks {latest}\n" in record_run(trace, 1, "--rotate=1G", "--retain=2")
    assert names(tmp_path) == [earlier.name, latest.name]
    assert_all_leaks(10, earlier)
    assert_all_leaks(1, latest)
    assert f"give the latest, {latest}, or all as --merge {tmp_path}/trace.*.reel" in \
        reel("leaks", trace, status=2).stderr
    watched = run(REEL, "leaks", "--watch", "--json", trace).stdout.splitlines()[-1]
    assert json.loads(watched)["bytes"] == reel_json("leaks", latest)["bytes"]


def test_restarts_lose_no_trace_and_stay_within_retain(tmp_path, trace):
    options = ["--keep=32KiB", "--retain=4"]
    parts = tmp_path / "trace.reel.parts"
    with ageing.recorded(trace, "preload", *options) as recorder:
        run_phases(recorder)
        dump(recorder)
        run_phases(recorder)
        finish(recorder)
    record_run(trace, 3, *options)
    kill_after(trace, 4, parts, *options)
    assert len(names(parts)) > 1
    for leftover in (tmp_path / ".trace.reel.reel-0123abcd", parts / ".trace.reel.reel-0123abcd",
                     parts / "999999.reel"):
        leftover.touch()
    assert f"left in {parts.name} as {tmp_path}/trace.0004.reel" in record_run(trace, 5, *options)

    assert names(tmp_path) == [*numbered(1, 2, 3, 4), "trace.reel"]
    for phases, name in enumerate(names(tmp_path), 1):
        assert_all_leaks(phases, tmp_path / name)
        assert info(tmp_path / name)["complete"] == (phases != 4)
    assert not info(tmp_path / "trace.0004.reel")["gaps"]
    record_run(trace, 6, *options)
    assert names(tmp_path) == [*numbered(2, 3, 4, 5), "trace.reel"]


def test_retain_deletes_old_traces_of_its_series_and_nothing_else(tmp_path, trace):
    for options in (["--rotate=1G"], ["--rotate=1G"], [], []):
        record_run(trace, 1, *options)
    assert names(tmp_path) == ["trace.0001.reel", "trace.0001.reel.old", "trace.reel",
                               "trace.reel.old"]
    others = ["trace.7.reel", "trace.0002.reel.bak", "trace.20240131120000.reel",
              "trace.x.0002.reel", "other.0002.reel", "other.reel.parts/000001.reel",
              "trace.reel.parts-x/000001.reel"]
    for name in others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(trace.read_bytes())
    (tmp_path / "trace.0002.reel").write_text("notes " * 20)
    (tmp_path / "trace.0003.reel").symlink_to("trace.7.reel")
    os.mkfifo(tmp_path / "trace.0004.reel")
    (tmp_path / "trace.0005.reel").mkdir()

    record_run(trace, 2, "--rotate=1G", "--retain=4")
    assert [name for name in names(tmp_path) if name.endswith("old")] == ["trace.reel.old"]
    record_run(trace, 3, "--rotate=1G", "--retain=1")
    assert names(tmp_path) == sorted([*numbered(2, 3, 4, 5, 8),
                                      *(name.split("/")[0] for name in others)])
    assert all((tmp_path / name).exists() for name in others)
    assert_all_leaks(3, tmp_path / "trace.0008.reel")


def test_a_running_recorders_files_are_left_alone(tmp_path, trace):
    with ageing.recorded(trace, "preload", "--keep=1h") as plain:
        run_phases(plain)
        wait_until(lambda: list(tmp_path.glob("*.parts/0*")), "it has begun")
        with ageing.recorded(trace, "preload", "--keep=1h", "--retain=1") as first:
            read_message(first, "parts go to")
            assert names(tmp_path) == ["trace.reel.parts", "trace.reel.parts-2"]
            assert "another recorder is writing it" in \
                record(trace, "--rotate=1M", "--retain=1", "true", status=125).stderr
            assert "another recorder is writing it" in \
                record(trace, "--rotate=1M", "true", status=125).stderr
            record(tmp_path / "other.reel", "--rotate=1M", "--retain=1", "true")
            assert "after " + str(tmp_path / "other.0001.reel") in \
                record(tmp_path / "other.reel", "--rotate=1M", "--retain=1", "true").stderr
            finish(first)
        finish(plain)
    assert_all_leaks(1, trace)


def test_a_recorder_waits_a_moment_for_the_one_before_it(tmp_path, trace):
    with ageing.recorded(trace, "preload", "--rotate=1G", "--retain=2") as first, \
            started(RECORD, "-o", trace, "--rotate=1G", "--retain=2", "true") as second:
        wait_for_idle_rounds(second.pid, 5)
        stop(second.pid)
        finish(first)
        second.send_signal(signal.SIGCONT)
        finish(second)
    assert names(tmp_path) == numbered(1, 2)


def test_a_gate_passes_on_a_running_flight_recorder_but_not_on_a_killed_one(tmp_path, trace):
    parts = tmp_path / "trace.reel.parts"
    with ageing.recorded(trace, "preload", "--keep=1h") as recorder:
        run_phases(recorder)
        wait_until(lambda: "leak_in_phase" in leaks_so_far(parts), "all is on disk")
        assert "ends early" not in reel("leaks", parts, "--fail-over=1G").stderr
        recorder.kill()
        finish(recorder, -signal.SIGKILL)
    assert "ends early" in reel("leaks", parts, "--fail-over=1G", status=3).stderr


@pytest.mark.parametrize("options, message", [
    (["--rotate=often"], "neither a size nor a duration"),
    (["--rotate=1ms"], "less than 100ms"),
    (["--rotate=600"], "less than 4K"),
    (["--rotate=1h", "--keep=1h"], "choose one"),
    (["--dump-every=1h"], "--dump-every saves what a flight recorder holds: add --keep"),
    (["--dump-at-rss=1G", "--rotate=1h"], "--dump-at-rss saves what"),
    (["--keep=1h", "--dump-every=0"], "less than 100ms"),
    (["--keep=1h", "--dump-at-rss=0"], "less than 4K"),
    (["--retain=3"], "--retain limits the files of --rotate or --keep"),
    (["--keep=1h", "--retain=0"], "--retain"),
    (["--on-file= "], "the command is empty"),
    (["--on-file=a", "--on-file=b"], "given twice"),
    (["--on-file=true", "-o", "/dev/null"], "must name a regular file"),
])
def test_bad_options_for_unattended_runs(tmp_path, options, message):
    [line] = run(RECORD, *options, "true", status=125, cwd=tmp_path).stderr.splitlines()
    assert message in line and names(tmp_path) == []
