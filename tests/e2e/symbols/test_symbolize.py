"""`reel symbolize` makes a trace that needs nothing else, and changes nothing else."""
import os
import shutil

import pytest
from support.harness import reel, reel_json
from support.symbols import addresses_in, build, frames_at, has_lines, list_frames
from support.written_trace import SECOND, Trace


@pytest.fixture(name="trace")
def trace_fixture(tmp_path):
    """Starts at a checkpoint, and has another. Each part brings frames of its own."""
    program = build(tmp_path / "build")
    frames = frames_at(program, addresses_in(program))
    trace = Trace()
    thread = trace.process(100)
    live = []
    for part in (1, 2):
        for block in live or [(0, 0x10, 7, frames[:2])]:
            thread.alloc(*block, live=True)
        live = live or [(0, 0x10, 7, frames[:2])]
        trace.checkpoint(part * SECOND)
        for index in range(part * 100, part * 100 + 100):
            live.append((part * SECOND + index, index << 12, index, frames[index:index + 3]))
            thread.alloc(*live[-1])
            if index % 25 == 0:
                trace.flush(part * SECOND + index)
    return trace.write(tmp_path / "a.reel", end=3 * SECOND)


def reports(trace):
    leaks = reel_json("leaks", trace)
    return (leaks["bytes"], leaks["uncertain"], leaks["sites"],
            reel("replay", trace, "--stacks", "--json").stdout)


def test_the_new_trace_stands_alone(tmp_path, trace):
    expected = reports(trace)
    assert any(frame["inlined"] for site in expected[2] for frame in site["stack"])
    baked = tmp_path / "baked.reel"
    assert "with lines for" in reel("symbolize", trace, "-o", baked).stderr
    shutil.rmtree(tmp_path / "build")
    assert reports(baked) == expected != reports(trace)
    reel("verify", baked)
    row, = reel_json("info", baked)["modules"]
    assert (row["symbols"], row["symbols_file"]) == ("baked", str(tmp_path / "build" / "app"))

    again = tmp_path / "again.reel"
    reel("symbolize", baked, "-o", again)
    assert reports(again) == expected


def test_another_build_is_no_loss_to_it(tmp_path, trace):
    baked = tmp_path / "baked.reel"
    reel("symbolize", trace, "-o", baked)
    build(tmp_path / "build", "-O0")
    assert "is another build" in reel("leaks", trace).stdout
    assert "another build" not in reel("leaks", baked).stdout


def test_diff_is_not_misled_by_lines_on_one_side(tmp_path, trace):
    baked = tmp_path / "baked.reel"
    reel("symbolize", trace, "-o", baked)
    difference = reel_json("diff", trace, baked)
    assert difference["after"] > 0 and len(difference["functions"]) > 0
    assert {row["change"] for row in difference["functions"] + difference["stacks"]} == {0}


def test_pipes(tmp_path, trace):
    baked = tmp_path / "baked.reel"
    reel("symbolize", trace, "-o", baked)
    piped = reel("symbolize", "-", "-o", "-", input=trace.read_bytes(), text=False).stdout
    assert piped == baked.read_bytes()
    result = reel("symbolize", "-", "-o", baked, input=trace.read_bytes(), text=False, status=2,
                  env={"TMPDIR": "/nowhere"})
    assert b"TMPDIR" in result.stderr and baked.read_bytes() == piped


@pytest.mark.parametrize("fault", ["cut short", "damaged"])
def test_a_broken_trace_never_comes_out_whole(tmp_path, trace, fault):
    data = bytearray(trace.read_bytes())
    if fault == "damaged":
        data[len(data) // 4] ^= 0xff
    trace.write_bytes(data if fault == "damaged" else data[:-len(data) // 8])
    baked = tmp_path / "baked.reel"
    assert f"the trace is {fault}" in reel("symbolize", trace, "-o", baked).stderr
    reel("verify", baked, status=3)
    assert has_lines(list_frames(baked)) and reports(baked) == reports(trace)


def test_refusals(tmp_path, trace):
    before = trace.read_bytes()
    assert "-o OUT" in reel("symbolize", trace, status=2).stderr
    assert "being read" in reel("symbolize", trace, "-o", trace, status=2).stderr
    os.mkfifo(tmp_path / "pipe")
    for stream, name in [("-", "standard input"), (tmp_path / "pipe",) * 2, ("/dev/null",) * 2]:
        assert reel("symbolize", trace, stream, "-o", tmp_path / "b", status=2).stderr.startswith(
            f"reel: {name} cannot be read twice: save it as a file")
    assert "No space" in reel("symbolize", trace, "-o", "/dev/full", status=2).stderr
    reel("symbolize", tmp_path / "build" / "app", "-o", trace, status=2)
    assert trace.read_bytes() == before
