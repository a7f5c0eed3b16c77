"""A window of a file, whose other chunks are passed over, answers as a pipe does, which is read in
full."""
import random
import subprocess

import pytest

from support import reference_reader
from support.chunks import flipped, pieces, with_wrong_events, without_outlines
from support.harness import REEL, ROOT, reel, reel_json
from support.needs import IS_THOROUGH
from support.written_trace import (COUNTERS, CPU, ENTRY, EXIT, HEAP, KMEM, LATE, MS, OFF_CPU,
                                   SECOND, TIMER, Trace)

MIB = 1 << 20
CHUNKS = 20
COMMANDS = [
    *(f"top --json --of {cost}" for cost in
      "allocated allocations temporary leaked peak cpu off-cpu wall".split()),
    *(f"timeline --json --of {cost}" for cost in "allocated temporary peak cpu off-cpu".split()),
    "top --of allocated --pid 100", "folded --of allocated --space slab", "flame --of allocated",
    "top --of allocated --space mmap", "timeline --json", "leaks --json", "memory --json",
    "holders --json", "info --json", "counters --json", "replay --json",
    "replay --event exit,loss,free", "replay --address 0x108", "export --format csv",
    "export --format csv --table stacks", "export --format perfetto --of off-cpu",
    "export --format speedscope --of allocated", "report"]


def add_blocks(thread, start, count, chance):
    for step in range(count):
        time, address = start + step * MS, 0x1000 + 16 * chance.randrange(300)
        thread.alloc(time, address, chance.choice([24, 900]), f"main;site{chance.randrange(6)}",
                     flags=LATE * (chance.random() < 0.002))
        if chance.random() < 0.9:
            thread.free(time, address)


def add_others(trace, app, chunk, time):
    """Each is in some chunks only, and many tell of earlier ones."""
    sleeper = app.thread(102, "sleeper")
    app.rss(time, (chunk + 1) * 4 * MIB, *[(chunk + 1) * 4 * MIB] * 2)
    app.sample(time, "main;compute")
    app.alloc(time, chunk << 20, 4096, "main;grow", kind="map")
    app.alloc(time, chunk << 8, 64, "main;open", kind="slab_alloc", label="filp")
    app.counters(time, TIMER, [time, chunk * chunk])
    app.counters(time, [ENTRY, TIMER, EXIT][chunk % 3], [time, chunk * chunk], "user:parse")
    if chunk % 7 == 1:
        sleeper.waiting(time - 300 * MS, "main;sleep", written=time)
    if chunk % 7 == 6:
        sleeper.wait(time - 5300 * MS, time, "main;sleep")
    for _ in range(40 * (chunk % 5 == 3)):
        app.wait(time - 1500 * MS, time - 1400 * MS, "main;poll", weight=MS, written=time)
    if chunk == 5:
        app.alloc(time, 0x100, 64, "main;keep")
    if chunk == 14:
        app.free(time, 0x100)
    if chunk == 9:
        trace.loss(2500 * MS, time, 77, sources=0xffff)
    if chunk == 17:
        trace.gap(12 * SECOND, time, "probes were late", thread=app.id)
        trace.note(time, "something went unseen", sources=0xffff)
    if chunk == 12:
        app.event("scan", time, 0, 1, 10500 * MS, MS, 0)
        app.event("scan", time, 4, 1, 900, 1, 0)
        app.event("scan", time, 1, 0, 0, 1, 0)


def written(path, sources=HEAP | KMEM | CPU | OFF_CPU | COUNTERS):
    """A chunk for each second, with enough events to have an outline."""
    chance = random.Random(1)
    trace = Trace(sources=sources, counters=["wall-time", "page-faults"])
    app = busy = trace.process(100, "server")
    for chunk in range(CHUNKS):
        time = chunk * SECOND
        add_blocks(app, time, 250, chance)
        add_blocks(busy, time + 250 * MS, 100, chance)
        add_others(trace, app, chunk, time + 500 * MS)
        if chunk % 6 == 0:
            busy = app.fork(time + 600 * MS, 200 + chunk)
        elif chunk % 6 == 2:
            busy = busy.exec(time + 600 * MS, "helper")
        elif chunk % 6 == 4:
            busy.exit(time + 600 * MS)
            busy = app.thread(101, "worker")
        (trace.checkpoint if chunk == 7 else trace.flush)(time + SECOND)
    return trace.write(path, CHUNKS * SECOND).read_bytes()


def later_file(data):
    start = data.index(next(piece for piece in pieces(data) if piece[4:6] == b"\1\2"))
    return reference_reader.SIGNATURE + data[start:]


VARIANTS = {
    "whole": bytes,
    "first release": without_outlines,
    "damaged early": lambda data: flipped(data, 0.2),
    "damaged late": lambda data: flipped(data, 0.9),
    "cut": lambda data: data[:len(data) * 4 // 5],
    "later file": later_file,
}
WINDOWS = [(start * MS, end * MS) for start, end in [
    (0, 1500), (3000, 4000), (3400, 5100), (6200, 6300), (8100, 9000), (10100, 10900),
    (14001, 15999), (16500, 16500), (18200, 25000)]]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return written(tmp_path_factory.mktemp("windows") / "a.reel")


def answer(words, **source):
    """Both kinds of input have the name `standard input`."""
    result = subprocess.run([REEL, *words, "-"], capture_output=True, timeout=60, **source)
    return result.returncode, result.stdout, result.stderr


def assert_same_answers(path, windows, turn=None, commands=COMMANDS):
    """With a turn, each command gets a third of the windows, unless the run is thorough."""
    data, answered = path.read_bytes(), 0
    for number, command in enumerate(commands):
        is_all = IS_THOROUGH or turn is None
        for start, end in windows if is_all else windows[(number + turn) % 3::3]:
            words = [*command.split(), "--from", f"{start}ns", "--to", f"{end}ns"]
            with path.open("rb") as file:
                of_file = answer(words, stdin=file)
            assert of_file == answer(words, input=data), words
            assert of_file[0] in (0, 2)
            answered += of_file[0] == 0
    return answered


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_answers_as_a_pipe_does(tmp_path, trace, variant):
    path = tmp_path / "a.reel"
    path.write_bytes(VARIANTS[variant](trace))
    # Outlines bring rare events unasked, so only their absence shows a kind that nobody asks for.
    turn = None if variant == "first release" else list(VARIANTS).index(variant)
    assert assert_same_answers(path, WINDOWS, turn) > len(COMMANDS)


def test_a_timeline_without_memory_answers_as_a_pipe_does(tmp_path):
    path = tmp_path / "a.reel"
    for sources in (CPU, COUNTERS):
        path.write_bytes(without_outlines(written(path, sources)))
        assert assert_same_answers(path, WINDOWS, commands=["timeline --json"]) == len(WINDOWS)


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "golden").glob("version-1-*.reel")),
                         ids=lambda path: path.stem)
def test_a_file_of_the_first_release_answers_as_a_pipe_does(path):
    end = reel_json("verify", path)["duration_ns"]
    assert assert_same_answers(path, [(0, end // 9), (end // 2, end * 2 // 3),
                                      (end * 9 // 10, end)], 0)


def test_outlines_are_as_the_format_says(tmp_path, trace):
    assert sum(bool(piece[5] & 4) for piece in pieces(trace)) == CHUNKS
    assert reference_reader.describe(trace) == reference_reader.describe(without_outlines(trace))
    assert reel_json("verify", "-", input=trace, text=False)["complete"]


def test_a_window_reports_what_lies_elsewhere(tmp_path, trace):
    def warnings(data, start, end):
        (tmp_path / "a.reel").write_bytes(data)
        return "\n".join(reel_json("top", tmp_path / "a.reel", "--of", "allocated", "--from", start,
                                   "--to", end)["warnings"])

    assert "77 events were lost" in warnings(trace, "3s", "4s")
    assert "were lost" not in warnings(trace, "1s", "2s")
    assert "probes were late" in warnings(trace, "13s", "14s")
    assert "something went unseen" in warnings(trace, "1s", "2s")
    assert "is damaged" in warnings(flipped(trace, 0.9), "1s", "2s")
    assert "ends early" in warnings(trace[:-1], "1s", "2s")


@pytest.mark.parametrize("variant", ["whole", "first release"])
def test_a_window_does_not_decode_the_blocks_outside_it(tmp_path, variant):
    trace = Trace()
    app = trace.process(100)
    for chunk in range(3):
        add_blocks(app, chunk * SECOND, 400, random.Random(1))
        trace.flush((chunk + 1) * SECOND)
    data = VARIANTS[variant](trace.write(tmp_path / "a.reel").read_bytes())
    path = tmp_path / "b.reel"
    path.write_bytes(with_wrong_events(data))
    window = ["--from", "2100ms", "--to", "2500ms", "--of", "allocated"]
    assert reel("top", path, *window).stdout == reel("top", tmp_path / "a.reel", *window).stdout
    assert not reel_json("verify", path, status=3)["complete"]


def test_a_level_counts_the_blocks_from_before_the_window(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 16 * MIB, 8 * MIB, "main;early")
    for second in (1, 2, 3):
        trace.flush(second * SECOND)
        app.reading(second * SECOND + MS, ("break", 16 * MIB, 8 * MIB, 8 * MIB))
    path = trace.write(tmp_path / "a.reel")
    assert reel_json("top", path, "--of", "peak", "--from", "2s")["total"] == 8 * MIB
    assert reel_json("timeline", path, "--from", "2s")["points"][0]["live_bytes"] == 8 * MIB
    assert reel_json("memory", path, "--from", "2s")["parts"]["heap_live"]["bytes"] == 8 * MIB


def test_the_rss_is_set_against_the_window_alone_where_earlier_blocks_are_not_read(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x1000, 500 * MIB, "main;early")
    for second, size in enumerate([500, 501, 502, 900], 1):
        app.alloc(second * SECOND, second << 32, 100, "main;late")
        app.rss(second * SECOND, *[size * MIB] * 3)
    path = trace.write(tmp_path / "a.reel")
    query = ["top", path, "--of", "allocated", "--from", "2s"]
    assert reel_json(*query, "--to", "3s")["warnings"] == []
    assert "had grown by 399 MiB" in reel_json(*query)["warnings"][0]
