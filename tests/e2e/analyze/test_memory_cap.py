"""A small trace that asks for much memory gets a refusal, and never a smaller answer."""
import os
import resource
import subprocess
from functools import partial

import pytest

from support.harness import REEL, reel
from support.needs import does_not_apply_if
from support.written_trace import COUNTERS, CPU, ENTRY, HEAP, Frame, Trace

MIB = 1 << 20
pytestmark = does_not_apply_if(b"__asan_report" in REEL.read_bytes(),
                               "AddressSanitizer's memory cannot be capped")
MARK = 987654321


def repeat_last(trace, numbers):
    """Many times quicker than describing each event."""
    start, end = trace.lines.pop().split(str(MARK))
    trace.lines += [f"{start}{number}{end}" for number in numbers]


def live_blocks(trace, app, share):
    app.alloc(1, MARK, 16, "main")
    repeat_last(trace, range(0, int(share * 800_000) * 32, 32))


def mappings(trace, app, share):
    app.alloc(1, MARK, 4096, "main", kind="map")
    repeat_last(trace, range(0, int(share * 400_000) << 13, 1 << 13))


def open_calls(trace, app, share):
    app.counters(1, ENTRY, [0], "user:parse", MARK)
    repeat_last(trace, range(int(share * 250_000)))


def inlined_frames(trace, app, share):
    deep = trace.frame(Frame("f", lines=tuple(("f", "f.c", line) for line in range(1, 1001))))
    trace.frame = lambda _: deep
    app.sample(1, ["f"] * int(share * 1500))


@pytest.mark.parametrize("fill, commands", [
    (live_blocks, ["leaks", "timeline", "report", "cut --from 1s", "export --format perfetto"]),
    (mappings, ["leaks --space mmap"]),
    (open_calls, ["counters"]),
    (inlined_frames, ["top", "export --format pprof"]),
])
def test_each_model_is_capped(tmp_path, fill, commands):
    def write(share):
        trace = Trace(sources=HEAP | CPU | COUNTERS, counters=["wall-time"])
        fill(trace, trace.process(100), share)
        return trace.write(tmp_path / f"{share}.reel", 2 * 10**9)

    modest, greedy = write(0.001), write(1)
    for command in commands:
        words = [*command.split(), "-o", "/dev/null", "--max-memory", "36M"]
        reel(*words, modest)
        assert reel(*words, greedy, status=2).stderr == \
            "reel: out of memory, with a limit of 36.0 MiB: raise it with --max-memory\n"
    reel(*words, greedy, "--max-memory", "1G")


@pytest.mark.parametrize("command", ["leaks --objects --json", "report", "flame"])
def test_any_cap_gives_the_same_report_or_none(tmp_path, command):
    trace = Trace()
    app = trace.process(100)
    for index in range(5000):
        app.alloc(index, 0x1000 + index * 32, 16, ["main", f"_Z6f{index:05}v"])
    # These take six times the room in a picture's data, so that building it is what fails.
    for index in range(8):
        app.alloc(5000, index, 16, [f"{index}" + "<" * 60_000])
    words = [*command.split(), trace.write(tmp_path / "t.reel"), "--symbols", "recorded"]
    expected = reel(*words).stdout
    statuses = set()
    for cap in [0, *range(MIB, 32 * MIB, MIB), 64 * MIB]:
        result = reel(*words, "--max-memory", cap, status=None)
        statuses.add(result.returncode)
        same = result.stdout == expected
        assert "out of memory" in result.stderr if result.returncode else same, cap
    assert statuses == {0, 2}


@pytest.mark.parametrize("inherited", [resource.RLIM_INFINITY, 100 * MIB])
def test_there_is_a_cap_by_default(tmp_path, inherited):
    os.mkfifo(tmp_path / "pipe")
    inherit = partial(resource.setrlimit, resource.RLIMIT_DATA, (inherited, resource.RLIM_INFINITY))
    with subprocess.Popen([REEL, "verify", tmp_path / "pipe"], preexec_fn=inherit) as process:
        with open(tmp_path / "pipe", "wb"):
            cap, _ = resource.prlimit(process.pid, resource.RLIMIT_DATA)
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert cap == (inherited if inherited > 0 else min(4096 * MIB, machine // 4 * 3))
