"""What all of `reel`'s commands share: usage, input and output, and the terminal."""
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import time

import pytest

from support import mixed_trace
from support.harness import REEL, reel, reel_json, run
from support.written_trace import MS, SECOND, Trace

REPORTS = ["info", "verify", "leaks", "top", "folded", "counters", "replay", "timeline"]
HOSTILE = b'</script>\x1b[2J\xc2\x9b\xe2\x80\xae\r\x07\xff\xc0\x80\xed\xa0\x80"\\%s caf\xc3\xa9'


@pytest.fixture
def trace(tmp_path):
    trace = Trace()
    trace.process(100).alloc(1 * MS, 0x10, 5, "main")
    return trace.write(tmp_path / "t.reel", 1 * SECOND)


@pytest.fixture
def hostile(tmp_path):
    return mixed_trace.hostile(tmp_path / "t.reel", HOSTILE)


@pytest.mark.parametrize("arguments, message", [
    ("lekas FILE", "did you mean 'leaks'?"),
    ("FILE", "the command comes first"),
    ("leaks", "name the trace to read"),
    ("diff FILE", "compares two traces"),
    ("leaks FILE --jsno", "did you mean --json?"),
    ("leaks FILE --older 1s", "did you mean --older-than?"),
    ("leaks FILE --speed 2", "'reel leaks' has no use for --speed"),
    ("leaks FILE --top", "--top needs a value"),
    ("leaks FILE --top=0", "--top: '0' is not a whole number"),
    ("leaks FILE --json=yes", "--json takes no value"),
    ("leaks FILE --from yesterday", "--from: 'yesterday' is not a duration"),
    ("leaks FILE --from 2s --to 1s", "is after --to"),
    ("leaks FILE --from 2s", "covers 0 ns to 1.0 s"),
    ("leaks FILE --pid 7", "has no process 7"),
    ("leaks FILE --suppressions /no/such", "cannot read the suppressions in /no/such"),
    ("top FILE --of leak", "did you mean 'leaked'?"),
    ("top FILE --of cpu", "has no CPU samples: record with --cpu"),
    ("top FILE --of cpu --space mmap", "--of cpu has no use for --space"),
    ("flame FILE --of peak --suppressions /dev/null", "--of peak has no use for --suppressions"),
    ("leaks FILE --space slab", "record with --kmem"),
    ("counters FILE", "record with --count or --counters"),
    ("timeline FILE --of cpu", "record with --cpu"),
    ("timeline FILE --step 1ns", "makes more than 1,000,000 points"),
    ("replay FILE --event cpu_sample", "record with --cpu"),
    ("replay FILE --event kernel_free,counter_snapshot", "record with --kmem"),
    ("replay FILE --tid 7", "has no thread 7"),
    ("replay FILE --speed 0", "is not a factor above 0"),
    ("replay FILE --address main", "is not an address"),
    ("info /no/such.reel", "cannot read /no/such.reel: No such file"),
    ("info FILE -o /no/such/out", "cannot write /no/such/out"),
    ("info FILE --output=", "--output: the file name is empty"),
    ("info FILE -o /dev/full", "cannot write /dev/full: No space left"),
    ("info FILE -o FILE", "is the trace being read"),
])
def test_bad_usage_gets_one_line(trace, arguments, message):
    before = trace.read_bytes()
    result = reel(*arguments.replace("FILE", str(trace)).split(), status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert (result.stdout, trace.read_bytes()) == ("", before)


@pytest.mark.parametrize("arguments", ["leaks -object", "info -object", "leaks -outptu=x",
                                       "leaks -older", "leaks --out=x"])
def test_a_mistyped_option_writes_no_file(trace, arguments):
    result = reel(*arguments.split(), trace, status=2, cwd=trace.parent)
    assert "unknown option" in result.stderr and list(trace.parent.iterdir()) == [trace]


def test_an_option_in_place_of_the_outputs_name_writes_no_file(trace):
    result = reel("leaks", trace, "-o", "--json", status=2, cwd=trace.parent)
    assert "looks like an option" in result.stderr and list(trace.parent.iterdir()) == [trace]


@pytest.mark.parametrize("arguments", ["-o file", "-ofile", "-o=file", "--output=file",
                                       "-output file"])
def test_the_spellings_of_an_option(trace, arguments):
    reel("leaks", "-json", *arguments.split(), "--", trace, cwd=trace.parent)
    assert json.loads(trace.with_name("file").read_text())["bytes"] == 5


def test_the_suppressions_are_not_overwritten(trace, tmp_path):
    known = tmp_path / "known"
    known.write_text("leak:main\n")
    reel("leaks", trace, "--suppressions", known, "-o", known, status=2)
    assert known.read_text() == "leak:main\n"


def test_a_bad_trace_leaves_the_output_alone(tmp_path):
    (tmp_path / "junk").write_text("this is not a trace at all")
    (tmp_path / "out").write_text("precious")
    reel("leaks", tmp_path / "junk", "-o", tmp_path / "out", status=2)
    assert (tmp_path / "out").read_text() == "precious"


@pytest.mark.parametrize("command", REPORTS)
def test_pipes_and_files_give_the_same_report(hostile, tmp_path, command):
    expected = reel(command, hostile, "--json").stdout
    piped = reel(command, "-", "--json", "-o", tmp_path / "out", input=hostile.read_bytes(),
                 text=False)
    assert (piped.stdout, (tmp_path / "out").read_text()) == (b"", expected)


def test_the_files_of_one_recording_are_read_together(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, 0x10, 5, "main")
    start = trace.write(tmp_path / "start.reel", 1 * MS, finish=False)
    trace.flush(1 * MS)
    app.alloc(2 * MS, 0x20, 7, "main")
    report = reel_json("leaks", start, trace.write(tmp_path / "whole.reel"))
    assert (report["bytes"], report["complete"]) == (12, True)


@pytest.mark.parametrize("command", [
    "info", "leaks --objects", "leaks --space slab", "top", "top --of leaked", "folded", "counters",
    "replay --stacks", "timeline", "diff FILE --of allocated"])
def test_names_stay_text(hostile, command):
    words = [*command.replace("FILE", str(hostile)).split(), hostile]
    text, document = reel(*words, text=False), reel(*words, "--json", text=False)
    for output in (text.stdout, text.stderr, document.stdout, document.stderr):
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]", output.decode("utf-8"))
    assert r"\x1b[2J\xc2\x9b\xe2\x80\xae\x0d\x07\xff" in text.stdout.decode()
    parts = document.stdout.splitlines() if "replay" in command else [document.stdout]
    assert json.dumps(HOSTILE.decode(errors="replace"))[1:-1] in \
        json.dumps(list(map(json.loads, parts)))


@pytest.mark.parametrize("command", [*REPORTS, "diff", "flame", "report", "export", "cut",
                                     "symbolize", "memory"])
def test_the_examples_in_the_help_are_valid(command, tmp_path):
    (tmp_path / "build").mkdir()
    assert f"  {command} " in reel("--help").stdout
    text = reel(command, "--help").stdout
    assert text == reel("help", command).stdout
    examples = text.split("Examples:\n")[1].splitlines()
    assert examples
    for example in examples:
        assert reel(*shlex.split(example.split("|")[0])[1:], "--help", cwd=tmp_path).stdout == text


def test_record_runs_the_recorder_beside_it(tmp_path):
    shutil.copy(REEL, tmp_path)
    missing = run(tmp_path / "reel", "record", status=2, env={"PATH": "/no/such"})
    assert "reel-record is neither beside reel nor on the PATH" in missing.stderr
    (tmp_path / "reel-record").write_text('#!/bin/sh\necho "$@"\nexit 7\n')
    (tmp_path / "reel-record").chmod(0o755)
    assert run(tmp_path / "reel", "record", "--heap", "--", "ls", status=7).stdout == \
        "--heap -- ls\n"


@pytest.mark.parametrize("arguments, status", [("replay", 0), ("leaks --fail-over 1", 1)])
def test_a_closed_pipe_is_a_quiet_end(trace, arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([REEL, *arguments.split(), trace], stdout=writer,
                            stderr=subprocess.PIPE)
    os.close(writer)
    assert result.returncode == status and b"pipe" not in result.stderr


def on_terminal(arguments, feed=None, **environment):
    terminal, other_end = pty.openpty()
    with subprocess.Popen([REEL, *arguments], stdin=subprocess.PIPE, stdout=other_end,
                          stderr=other_end, env={"TERM": "xterm", **environment}) as process:
        os.close(other_end)
        if feed:
            feed(process.stdin)
    seen = b""
    with open(terminal, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            seen += screen.read(4096)
    return seen


def test_colour_needs_a_terminal_and_consent(trace):
    assert b"\x1b[1m5 B" in on_terminal(["leaks", trace])
    assert b"\x1b" not in on_terminal(["leaks", trace], NO_COLOR="1")
    assert b"\x1b" not in on_terminal(["leaks", trace], TERM="dumb")


def test_a_long_read_shows_progress_and_erases_it(tmp_path):
    trace = Trace()
    app = trace.process(100)
    for second in range(3000):
        app.alloc(second * SECOND, 0x10, 5, "main")
        trace.flush(second * SECOND)
    data = trace.write(tmp_path / "t.reel").read_bytes()

    def feed(pipe):
        # More than a pipe holds, so the read has begun by the time this returns.
        pipe.write(data[:-1000])
        pipe.flush()
        time.sleep(0.6)
        pipe.write(data[-1000:])

    seen = on_terminal(["verify", "-"], feed)
    assert b"reading: at " in seen and b"\r\x1b[Kstandard input is whole" in seen
