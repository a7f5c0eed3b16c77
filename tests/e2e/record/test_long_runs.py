"""--keep, --rotate and --max-size, and what the recorder says while it runs."""
import json
import os
import pty
import re
import signal
from contextlib import suppress

import pytest

from support import ageing
from support.ageing import assert_all_leaks, leaks_in, run_phases
from support.harness import RECORD, record, reel, reel_json, run
from support.heap import each_outside_path, each_path, record_heap, room_for
from support.needs import needs_root
from support.processes import attached, finish, read_message, resume, started, stop, wait_until
from support.reports import by_function, leaks_so_far, replay, site_of
from support.series import info, names
from support.targets import built

KIB = 1024


def oldest_part(folder):
    return min((int(part.stem) for part in folder.glob("*.parts/0*")), default=0)


def record_phases(tmp_path, via, phases, *options):
    return record_heap(tmp_path, via, *ageing.command(), input="x" * phases,
                       options=[*options, *room_for(phases * ageing.ROUNDS, via)])


@each_path
def test_keep_a_size_reports_what_leaked_before_the_window(tmp_path, via):
    trace, result = record_phases(tmp_path, via, 20, "--keep", "32KiB")
    assert names(tmp_path) == ["trace.reel"]
    assert re.search(rf"wrote the last .* to {trace}; next: reel leaks {trace}\n$", result.stderr)
    reel("verify", trace)
    about = info(trace)
    assert 1000 < about["events"]["alloc"] < 5 * ageing.ROUNDS
    assert 24 * KIB < trace.stat().st_size < 64 * KIB
    report = assert_all_leaks(20, trace)
    [ended] = replay(trace, "--event", "exit")
    assert site_of(report, "leak_at_start")["oldest_age_ns"] > ended["time_ns"] - about["from_ns"]
    assert by_function(leaks_in(trace, "--space", "mmap"), "ageing") == \
        {"map_at_start": (3 << 16, 1)}


@each_path
def test_keep_a_duration_and_dump_on_each_signal(tmp_path, via):
    trace = tmp_path / "trace.reel"
    (tmp_path / "trace.0007.reel").write_text("an earlier dump")
    with ageing.recorded(trace, via, "--keep", "1s") as recorder:
        run_phases(recorder)
        wait_until(lambda: oldest_part(tmp_path) >= 2, "a part is dropped")
        for phases, name in ((2, "trace.0008.reel"), (3, "trace.0009.reel")):
            run_phases(recorder)
            recorder.send_signal(signal.SIGUSR1)
            assert name in read_message(recorder, "wrote the last")
            assert_all_leaks(phases, tmp_path / name)
            about = info(tmp_path / name)
            assert about["complete"] and about["from_ns"] > 0 and about["duration_ns"] >= 1e9
            assert not reel_json("verify", tmp_path / name)["continues"]
        assert not trace.exists()
        recorder.terminate()
        read_message(recorder, "stopped by a signal; wrote the last")
        run_phases(recorder)
        finish(recorder)
    assert_all_leaks(3, trace)
    assert_all_leaks(3, tmp_path / "trace.0009.reel", trace)
    assert names(tmp_path) == [f"trace.000{n}.reel" for n in (7, 8, 9)] + ["trace.reel"]
    assert (tmp_path / "trace.0007.reel").read_text() == "an earlier dump"


def test_a_dump_that_fails_costs_nothing_else(tmp_path):
    trace, dump = tmp_path / "trace.reel", tmp_path / "trace.0001.reel"
    with ageing.recorded(trace, "preload", "--keep", "1h") as recorder:
        run_phases(recorder)
        dump.mkdir()
        (tmp_path / "trace.0001.reel.old").touch()
        recorder.send_signal(signal.SIGUSR1)
        assert f"warning: cannot write {dump}" in read_message(recorder, "trace.0001.reel")
        dump.rmdir()
        recorder.send_signal(signal.SIGUSR1)
        read_message(recorder, "wrote the last")
        run_phases(recorder)
        finish(recorder)
    assert_all_leaks(1, dump)
    assert_all_leaks(2, trace)
    assert names(tmp_path) == ["trace.0001.reel", "trace.0001.reel.old", "trace.reel"]


@each_path
def test_parts_outlive_a_killed_recorder_and_its_successor(tmp_path, via):
    trace, parts = tmp_path / "trace.reel", tmp_path / "trace.reel.parts"
    with ageing.recorded(trace, via, "--keep", "32KiB") as recorder:
        run_phases(recorder, 10)
        wait_until(lambda: leaks_so_far(*parts.glob("0*")).get("leak_in_phase") == (500, 10),
                   "all is on disk")
        recorder.kill()
        run_phases(recorder)
        finish(recorder, -signal.SIGKILL)
    messages = record_phases(tmp_path, via, 1, "--keep", "1min")[1].stderr
    assert f"left or uses {parts}, so this one's parts go to {parts}-2" in messages
    assert names(tmp_path) == ["trace.reel", "trace.reel.parts"]
    assert_all_leaks(1, trace)
    assert_all_leaks(10, *parts.glob("0*"))
    assert_all_leaks(10, parts)
    assert info(parts)["from_ns"] > 0 and not info(parts)["complete"]


@each_path
def test_keep_writes_the_file_when_the_target_is_killed(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with ageing.recorded(trace, via, "--keep", "16KiB") as recorder:
        run_phases(recorder, 5)
        os.kill(recorder.target, signal.SIGKILL)
        finish(recorder, 128 + signal.SIGKILL)
    assert_all_leaks(5, trace)
    assert info(trace)["complete"] and info(trace)["processes"][0]["signal"] == signal.SIGKILL


@needs_root
def test_a_loss_before_the_window_leaves_older_blocks_uncertain(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("flood")) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid, "--via", "uprobe", "--keep", "1s", "--buffer-size",
                      "256K") as recorder:
            stop(recorder.pid)
            resume(target)
            assert target.stdout.readline() == "flooded\n"
            recorder.send_signal(signal.SIGCONT)
            wait_until(lambda: oldest_part(tmp_path) >= 4, "the loss is out of the window")
            finish(target)
            assert "events were lost" in finish(recorder)[1]
    report = leaks_in(trace)
    assert info(trace)["lost"] == 0 and report["uncertain"]
    assert site_of(report, "leak_before_flood")["uncertain"]
    assert not site_of(report, "leak_after_flood")["uncertain"]


@each_path
def test_rotated_files_open_alone_and_together(tmp_path, via):
    for number in (1, 99):
        (tmp_path / f"trace.{number:04}.reel").write_text("earlier")
    messages = record_phases(tmp_path, via, 10, "--rotate", "24K")[1].stderr
    files = sorted(tmp_path.glob("trace.*.reel"))
    assert len(files) > 3 and f"to {len(files)} files; next: reel leaks {tmp_path}/trace.*.reel" \
        in messages
    assert [path.read_text() for path in tmp_path.glob("*.old")] == ["earlier"] * 2
    assert all(20 * KIB < path.stat().st_size < 28 * KIB for path in files[:-1])

    alone = [info(path) for path in files]
    assert all(each["complete"] for each in alone)
    together = info(*reversed(files))
    assert together["complete"] and not together["gaps"]
    assert sum(each["events"]["alloc"] for each in alone) == together["events"]["alloc"] == \
        10 * (ageing.ROUNDS + 1) + 7
    ages = [site_of(assert_all_leaks(10, *which), "leak_at_start")["oldest_age_ns"]
            for which in (files, files[-1:])]
    assert ages[0] == ages[1]


def test_missing_rotated_files_are_reported(tmp_path):
    def verdict(*files):
        verified = reel("verify", *files, "--json", status=None)
        about, report = json.loads(verified.stdout), leaks_in(*files)
        assert verified.returncode == (0 if about["complete"] else 3)
        assert report["complete"] == about["complete"]
        assert any("goes on after" in each for each in report["warnings"]) == about["continues"]
        return about["complete"], about["continues"], about["from_ns"] > 0

    def made_by(*arguments):
        reel(*arguments, "-o", tmp_path / "made")
        return tmp_path / "made"

    record_phases(tmp_path, "preload", 10, "--rotate", "24K")
    files = sorted(tmp_path.glob("trace.*.reel"))
    joined = tmp_path / "joined"
    joined.write_bytes(b"".join(path.read_bytes() for path in files[:-1]))

    assert verdict(*files) == (True, False, False)
    assert verdict(*files[1:]) == verdict(files[-1]) == (True, False, True)
    assert verdict(files[0], *files[2:]) == (False, False, False)
    assert verdict(*files[:-1]) == verdict(joined) == (False, True, False)
    assert verdict(files[0]) == verdict(files[0], files[0]) == (True, True, False)
    assert verdict(files[1]) == (True, True, True)
    assert "goes on after" in reel("leaks", joined).stderr
    assert "goes on in a file that was not given" in reel("verify", files[0]).stdout

    assert verdict(made_by("cut", joined, "--to", f"{info(files[1])['from_ns']}ns")) == \
        (True, False, False)
    for command in ("cut", "symbolize"):
        assert verdict(made_by(command, joined)) == (False, False, False)
        assert verdict(made_by(command, files[1])) == (True, True, True)


@each_path
def test_a_signal_starts_the_next_rotated_file_and_is_harmless_otherwise(tmp_path, via):
    with ageing.recorded(tmp_path / "app", via, "--rotate", "1G") as recorder:
        run_phases(recorder)
        recorder.send_signal(signal.SIGUSR1)
        wait_until((tmp_path / "app.0002.reel").exists, "the next file starts")
        assert_all_leaks(1, tmp_path / "app.0001.reel")
        finish(recorder)
    with ageing.recorded(tmp_path / "plain", via) as recorder:
        recorder.send_signal(signal.SIGUSR1)
        read_message(recorder, "SIGUSR1 does nothing without --keep or --rotate")
        finish(recorder)


@each_path
@pytest.mark.parametrize("limit, options, slack", [(4, [], 0), (50, [], 0),
                                                   (50, ["--rotate", "16K"], 3)])
def test_max_size_ends_the_trace_cleanly_and_the_command_runs_on(tmp_path, via, limit, options,
                                                                 slack):
    result = record_phases(tmp_path, via, 12, "--max-size", f"{limit}K", *options)[1]
    files = list(tmp_path.iterdir())
    assert result.stdout.count("done\n") == 12
    assert 0.8 * limit * KIB < sum(path.stat().st_size for path in files) <= (limit + slack) * KIB
    about = info(*files)
    assert about["complete"] and about["end_reason"] == "--max-size was reached"
    events = reel("replay", *files, "--json").stdout.count("\n")
    assert f"--max-size was reached; wrote {events:,} events" in result.stderr


@pytest.mark.parametrize("options, message", [
    (["--keep", "10m"], "'10m' is ambiguous without a whole unit: write it like 10min or 64MiB"),
    (["--keep", "600"], "ambiguous"),
    (["--keep", "much"], "neither a duration nor a size"),
    (["--keep", "0s"], "more than 0"),
    (["--keep", "1KiB"], "less than 4K"),
    (["--max-size", "0"], "less than 4K"),
    (["--keep", "1min", "--rotate", "1M"], "choose one"),
    (["--keep", "1min", "--max-size", "1M"], "choose one"),
    (["--keep", "1min", "-o", "-"], "must name a regular file"),
    (["--rotate", "1M", "-o", "/dev/null"], "must name a regular file"),
    (["--rotate", "1M", "-o", "missing/trace.reel"], "No such file"),
])
def test_bad_options_for_long_runs(tmp_path, options, message):
    [line] = run(RECORD, *options, "-p", os.getpid(), status=125, cwd=tmp_path).stderr.splitlines()
    assert message in line and names(tmp_path) == []


@each_path
@pytest.mark.parametrize("option", ["--keep=1min", "--rotate=1M"])
def test_a_failed_start_leaves_earlier_files(tmp_path, via, option):
    earlier = ["trace.0001.reel", "trace.reel"]
    for name in earlier:
        (tmp_path / name).touch()
    record(tmp_path / "trace.reel", "--via", via, option, "no-such-program", status=127)
    assert names(tmp_path) == earlier


@needs_root
@pytest.mark.parametrize("via, options", [("uprobe", []), ("uprobe", ["--sample", "1G"]),
                                          ("inject", [])])
def test_costly_recording_of_a_busy_allocator_warns_while_it_runs(tmp_path, via, options):
    with started(*ageing.command(10**12)) as target:
        target.stdout.readline()
        resume(target)
        with attached(tmp_path / "trace.reel", target.pid, "--via", via, *options) as recorder:
            line = read_message(recorder, "the allocator is busy")
            assert re.search(r"estimated slowdown of about [\d.]+x", line)
            assert ("--sample does not lessen" in line) == bool(options)
            recorder.terminate()
            assert "is busy" not in finish(recorder)[1]


@each_outside_path
def test_quiet_allocator_gets_no_such_warning(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(built("steady"), 1, 1) as target:
        target.stdout.readline()
        messages = record(trace, "--via", via, "-d", "1.2s", "-p", target.pid).stderr
    assert replay(trace, "--event", "alloc") and "warning" not in messages


@each_path
def test_status_shows_on_a_terminal_and_is_gone_before_the_last_line(tmp_path, via):
    pid, terminal = pty.fork()
    if pid == 0:
        arguments = [RECORD, "-o", tmp_path / "trace.reel", "--via", via, *ageing.command()]
        os.execve(RECORD, list(map(str, arguments)), {**os.environ, "TERM": "xterm"})
    shown = ""
    with open(terminal, "r+b", buffering=0) as screen:
        screen.write(b"\n")
        while not re.search(r"\x1b7\x1b\[\d+G\x1b\[Kreel-record: [\d.]+ m?s, 6,0\d\d events, "
                            r"[\d.]+ KiB, 0 lost\x1b8", shown):
            shown += screen.read(4096).decode()
            assert len(shown) < 20000, shown
        screen.write(b"\x04")
        with suppress(OSError):
            while True:
                shown += screen.read(4096).decode()
    assert os.waitpid(pid, 0)[1] == 0
    assert re.search(r"\x1b\[K\x1b8reel-record: the command ended; wrote 6,0\d\d events \(.*\) to "
                     r".*; next: reel leaks .*trace.reel\r\n$", shown)
