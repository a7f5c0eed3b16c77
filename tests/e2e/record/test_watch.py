"""`reel leaks --watch`, on recordings that go on."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.harness import RECORD, REEL, reel, reel_json
from support.needs import IS_THOROUGH, does_not_apply_if
from support.processes import finish, resume, started, stop, wait_until
from support.targets import built
from support.terminal import on_terminal
from support.written_trace import MS, Trace

WATCH = [REEL, "leaks", "--watch=100ms"]


def recording(trace, *options):
    return started(RECORD, "-o", trace, *options, "--", built("drip"))


def blocks_of(report):
    return sum(finding["blocks"] for finding in report["findings"] if finding["function"] == "drip")


def await_blocks(watcher, count):
    while blocks_of(report := json.loads(watcher.stdout.readline())) < count:
        pass
    assert blocks_of(report) == count and report["warnings"] == []
    return report


def last_report(watcher):
    lines = watcher.stdout.readlines()
    assert finish(watcher) == ("", "")
    return json.loads(lines[-1])


def follower_of(watcher):
    return int(Path(f"/proc/{watcher.pid}/task/{watcher.pid}/children").read_text())


def unfinished(path, functions=1):
    trace = Trace()
    app = trace.process(100)
    for number in range(functions):
        app.alloc(number * MS, (number + 1) << 20, 100_000 - number, f"main;leak_{number}")
    return trace.write(path, finish=False)


def test_it_redraws_in_place_and_leaves_the_last_report(tmp_path):
    trace = tmp_path / "t.reel"
    with recording(trace) as recorder, on_terminal(*WATCH, trace, NO_COLOR="1") as terminal:
        resume(recorder)
        terminal.wait_for("drip.c:8", "in 1 block")
        resume(recorder)
        screen = terminal.wait_for("drip.c:8", "in 2 blocks", "no events lost")
        assert re.match(r"As of \d\d:\d\d:\d\d, [\d.]+ m?s ago; every [\d.]+ m?s \(q quits\)\n",
                        screen)
        assert screen.count("drip.c:8") == 1 and "ends early" not in screen
        finish(recorder)
        first, *rest = terminal.finish()
    assert first.endswith(", the end:") and rest == reel("leaks", trace).stdout.splitlines()


@pytest.mark.parametrize("way", ["q", "\x03", signal.SIGTERM])
def test_it_can_be_ended(tmp_path, way):
    with on_terminal(*WATCH, unfinished(tmp_path / "t.reel")) as terminal:
        terminal.wait_for("leak_0")
        assert not terminal.is_as_it_was()
        follower = follower_of(terminal.process)
        (terminal.type if isinstance(way, str) else terminal.process.send_signal)(way)
        assert "leak_0" in "".join(terminal.finish())
    assert not Path(f"/proc/{follower}").exists()


def test_ctrl_z_hands_the_terminal_back(tmp_path):
    with on_terminal(*WATCH, unfinished(tmp_path / "t.reel")) as terminal:
        terminal.wait_for("leak_0")
        terminal.type("\x1a")
        assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
        assert terminal.is_as_it_was()
        terminal.screen.reset()
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("leak_0")
        terminal.type("q")
        terminal.finish()


def test_it_fits_the_window_and_scrolls(tmp_path):
    trace = unfinished(tmp_path / "t.reel", 30)
    with on_terminal(*WATCH, trace, "--top", "30", rows=10) as terminal:
        assert "leak_9" not in terminal.wait_for("As of", "leak_0", "rows 1 to 8 of")
        terminal.type("\033[B\033[B\033[A")
        terminal.wait_for("rows 2 to 9 of")
        terminal.type(" " * 20)
        assert "leak_0" not in terminal.wait_for("As of", "leak_29")

        terminal.screen.reset()
        terminal.resize(30, 300)
        shown = terminal.wait_for("leak_0", "leak_29", "As of").split("\n", 1)[1]
        terminal.type("q")
        printed = re.sub("\033.*?m", "", "".join(terminal.finish()[1:]))
    assert "".join(shown.split()) == "".join(printed.split())


def test_a_costly_report_stretches_the_interval(tmp_path):
    with on_terminal(*WATCH, unfinished(tmp_path / "t.reel", 30_000)) as terminal:
        assert "every 100 ms" not in terminal.wait_for("leak_", "every")


@does_not_apply_if(not IS_THOROUGH, "it waits out the silence; ./dev test-all runs it")
def test_it_says_when_nothing_comes(tmp_path):
    trace = unfinished(tmp_path / "t.reel")
    with on_terminal(*WATCH, trace, TZ="UTC") as terminal, started(*WATCH, trace) as plain:
        terminal.wait_for("As of 2023-11-14 22:13:20", "has the recorder stopped?")
        assert "has the recorder stopped?" in plain.stderr.readline()
        plain.send_signal(signal.SIGINT)
        output, _ = finish(plain)
    assert output.count("leak_0") == 1 and "\033" not in output


@pytest.mark.parametrize("given", ["t.reel"] + ["t.0001.reel"] * IS_THOROUGH)
def test_it_follows_rotation(tmp_path, given):
    with recording(tmp_path / "t.reel", "--rotate", "1MiB") as recorder, \
            started(*WATCH, "--json", tmp_path / given) as watcher:
        for count in (1, 2, 3):
            resume(recorder)
            await_blocks(watcher, count)
            recorder.send_signal(signal.SIGUSR1)
            wait_until((tmp_path / f"t.{count + 1:04}.reel").exists, "the next file has begun")
        finish(recorder)
        assert last_report(watcher) == reel_json("leaks", *tmp_path.glob("t.*.reel"))


@pytest.mark.parametrize("given", ["t[1].reel", "t[1].reel.parts"])
def test_it_follows_a_flight_recorder_to_its_end(tmp_path, given):
    trace = unfinished(tmp_path / "t[1].reel")
    os.utime(trace, (1, 1))
    first_part = tmp_path / "t[1].reel.parts" / "000001.reel"
    with recording(trace, "--keep", "1s") as recorder:
        wait_until(first_part.exists, "the recording has begun")
        with started(*WATCH, "--json", tmp_path / given) as watcher:
            resume(recorder)
            await_blocks(watcher, 1)
            wait_until(lambda: not first_part.exists(), "the first part is gone")
            resume(recorder)
            while blocks_of(report := json.loads(watcher.stdout.readline())) < 2:
                pass
            assert not report["uncertain"]
            finish(recorder)
            assert last_report(watcher)["to_ns"] == reel_json("leaks", trace)["to_ns"]


def test_parts_that_went_unread_are_made_up_for_by_the_trace(tmp_path):
    trace, parts = tmp_path / "t.reel", tmp_path / "t.reel.parts"
    with recording(trace, "--keep", "8s") as recorder, started(*WATCH, "--json", trace) as watcher:
        resume(recorder)
        await_blocks(watcher, 1)
        stop(follower := follower_of(watcher))
        latest = max(parts.glob("0*.reel"))
        wait_until(lambda: max(parts.glob("0*.reel")) > latest, "another part has begun")
        resume(recorder)
        finish(recorder)
        os.kill(follower, signal.SIGCONT)
        report = last_report(watcher)
    assert (report["from_ns"], report["to_ns"]) == (0, reel_json("leaks", trace)["to_ns"])
    assert blocks_of(report) == 2 and report["warnings"] == []


@pytest.mark.parametrize("way", ["renamed", "emptied"])
def test_it_ends_when_its_file_is_replaced(tmp_path, way):
    trace = unfinished(tmp_path / "t.reel")
    with started(*WATCH, "--json", trace) as watcher:
        watcher.stdout.readline()
        if way == "renamed":
            unfinished(tmp_path / "new.reel").rename(trace)
        else:
            trace.write_bytes(b"")
        assert "t.reel has been replaced" in finish(watcher, 2)[1]


def test_the_first_report_waits_for_events(tmp_path):
    trace = tmp_path / "t.reel"
    with started(*WATCH, "--json", trace) as watcher, recording(trace) as recorder:
        assert json.loads(watcher.stdout.readline())["to_ns"] > 0
        finish(recorder)


def test_it_follows_a_pipe_and_waits_for_the_window(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, 0x10, 10, "early")
    trace.flush(2 * MS)
    start = trace.write(tmp_path / "t.reel", finish=False).read_bytes()
    app.alloc(4 * MS, 0x20, 10, "drip")
    middle = trace.write(tmp_path / "t.reel", finish=False).read_bytes()
    whole = trace.write(tmp_path / "t.reel", 5 * MS).read_bytes()
    assert middle.startswith(start)
    with started(*WATCH, "--json", "--from", "3ms", "-") as watcher:
        os.write(watcher.stdin.fileno(), middle[:len(start) + 9])
        assert watcher.stderr.readline().startswith("reel: waiting, since standard input covers")
        os.write(watcher.stdin.fileno(), middle[len(start) + 9:])
        await_blocks(watcher, 1)
        assert "ends early" in json.loads(finish(watcher)[0])["warnings"][0]
    assert reel(*WATCH[1:], "-", input=whole, text=False).stdout.count(b"As of") == 1


def test_it_ends_when_its_reader_has_gone(tmp_path):
    trace = tmp_path / "t.reel"
    with recording(trace) as recorder, started(*WATCH, trace) as watcher:
        assert watcher.stdout.readline().startswith("As of")
        watcher.stdout.close()
        assert watcher.wait(120) == 0
        finish(recorder)


@pytest.mark.parametrize("arguments, message", [
    ("t.reel --to 1s", "--watch cannot go with --to"),
    ("t.reel --fail-on lost", "--watch cannot go with --fail-on"),
    ("t.reel --baseline t.reel", "--watch cannot go with --baseline"),
    ("t.reel -o report", "--watch cannot go with --output"),
    ("t.reel --watch=1ms", "'1ms' is not between 100ms and"),
    ("t.reel --pid 7", "t.reel has no process 7"),
    ("t.reel --space slab", "t.reel has no kernel allocations"),
    ("t.reel --max-memory 1", "raise it with --max-memory"),
    ("/dev/null", "/dev/null is empty"),
    *[("absent.reel", "cannot read absent.reel: No such file")] * IS_THOROUGH])
def test_errors(tmp_path, arguments, message):
    Trace().write(tmp_path / "t.reel")
    result = reel(*WATCH[1:], *arguments.split(), cwd=tmp_path, status=2)
    assert message in result.stderr and not result.stdout


def test_an_error_leaves_the_terminal_as_it_was(tmp_path):
    (tmp_path / "text").write_text("no trace\n")
    with on_terminal(*WATCH, tmp_path / "text") as terminal:
        line, = terminal.finish(2)
    assert line + "\n" == reel("leaks", tmp_path / "text", status=2).stderr
