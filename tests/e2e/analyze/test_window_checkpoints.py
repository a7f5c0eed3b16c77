"""A late window starts from the checkpoint before it, and has the figures of a pipe, which is read
from its start."""
import gzip
import json
import os
import random
import subprocess

import pytest

from support import reference_reader
from support.chunks import flipped, pieces, raw_size, with_wrong_events, without_outlines
from support.harness import REEL, record, reel, reel_json
from support.written_trace import MS, SECOND, Trace

MIB = 1 << 20
HEAP_START = 1 << 30
QUERIES = ["leaks", "leaks --space mmap", "top --of peak", "timeline", "memory"]


def add_second(app, worker, second):
    """A leak, a queue that turns over, a mapping, and an RSS that follows them."""
    start, heap = second * SECOND, (second + 1) * MIB
    for step in range(100):
        time, number = start + step * 5 * MS, second * 100 + step
        app.alloc(time, HEAP_START + number * 8192, 8000, "main;remember")
        app.alloc(time, 0x1000 + number * 16, 9, "main;enqueue")
        if number >= 150:
            app.free(time, 0x1000 + (number - 150) * 16)
    app.alloc(start + 600 * MS, second + 1 << 20, 4096, "main;grow", kind="map")
    for process in (app, worker):
        process.reading(start + 600 * MS, ("break", HEAP_START, heap, heap))
    worker.alloc(start + 600 * MS, HEAP_START + second * 64, 50, "main;serve")
    app.rss(start + 700 * MS, heap, heap, heap)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    """A trace whose fifth second has half a million events, and a copy with an index."""
    folder, chance = tmp_path_factory.mktemp("checkpoints"), random.Random(1)
    trace = Trace()
    app, worker = trace.process(100), trace.process(200, origin="attached")
    for second in range(10):
        add_second(app, worker, second)
        time = second * SECOND + 800 * MS
        if second == 2:
            trace.loss(time - MS, time, 5, thread=worker.id)
        for _ in range(530_000 * (second == 4)):
            app.free(time, chance.getrandbits(63) | 1 << 62)
    plain = trace.write(folder / "plain.reel", 10 * SECOND)
    assert "1 checkpoint\n" in reel("cut", plain, "--index", "-o", folder / "indexed.reel").stderr
    return plain, folder / "indexed.reel"


def in_order(answer):
    """Rows that tie come in the order in which they were first seen."""
    for finding in answer.get("findings", []):
        del finding["sites"]
    return {key: sorted(value, key=json.dumps) if key in ("findings", "sites", "functions")
            else value for key, value in answer.items()}


def answers(window, queries=QUERIES, **source):
    def answer(query):
        if "stdin" in source:
            source["stdin"].seek(0)
        return subprocess.run([REEL, *query.split(), "--json", *window, "-"], check=True,
                              capture_output=True, timeout=60, **source).stdout
    return [in_order(json.loads(answer(query))) for query in queries]


def answers_of_file(path, window, queries=QUERIES):
    with path.open("rb", buffering=0) as file:
        return answers(window, queries, stdin=file)


def with_damaged_checkpoint(data):
    blocks = next(piece for piece in pieces(data) if piece[4] == reference_reader.CHECKPOINT)
    return data.replace(blocks, flipped(blocks, 0.9))


@pytest.mark.parametrize("window", ["--from 4800ms", "--from 4900ms --to 5400ms", "--from 7s"])
def test_an_index_changes_no_figure(traces, window):
    plain, indexed = traces
    assert answers_of_file(indexed, window.split()) == answers_of_file(plain, window.split())


def test_an_index_changes_no_event(traces):
    plain, indexed = traces
    assert reel_json("verify", indexed)["segments"] > reel_json("verify", plain)["segments"]
    assert reel("replay", indexed).stdout == reel("replay", plain).stdout


def test_the_blocks_before_the_checkpoint_are_not_decoded(tmp_path, traces):
    path = tmp_path / "a.reel"
    path.write_bytes(with_wrong_events(traces[1].read_bytes()))
    assert not reel_json("verify", path, status=3)["complete"]
    peak = reel_json("top", path, "--of", "peak", "--from", "7s", "--pid", 100)
    assert peak["complete"] and peak["total"] == 1000 * 8000 + 151 * 9


@pytest.mark.parametrize("change", [
    without_outlines, with_damaged_checkpoint, gzip.compress, lambda data: flipped(data, 0.3),
    lambda data: data[:-10]], ids=["no outlines", "checkpoint damaged", "gzip", "damaged", "cut"])
def test_a_changed_file_answers_as_a_pipe_does(tmp_path, traces, change):
    path, window = tmp_path / "a.reel", ["--from", "4801ms", "--to", "9s"]
    path.write_bytes(change(traces[1].read_bytes()))
    assert answers_of_file(path, window) == answers(window, input=path.read_bytes())


def test_the_live_heap_changes_from_the_windows_very_start(traces):
    parts = reel_json("memory", traces[1], "--pid", 100, "--from", "7250ms")["parts"]
    assert parts["heap_live"]["change"] == 250 * 8000


def test_rotated_files_answer_as_a_pipe_does(tmp_path):
    record(tmp_path / "a.reel", "--via", "preload", "--rotate", "700K", "--", "/usr/bin/python3",
           "-c", "kept = []\n"
           "for turn in range(50):\n"
           "    kept.append([str(number) for number in range(40_000)][::1000])",
           env=os.environ | {"PYTHONMALLOC": "malloc"})
    files = sorted(tmp_path.glob("a.*.reel"))
    window = ["--from", f"{reel_json('verify', files[-1])['from_ns'] + 1000}ns"]
    queries = ["top --of peak", "top --of leaked"]
    of_pipe = answers(window, queries, input=b"".join(file.read_bytes() for file in files))
    first = files[0].read_bytes()
    files[0].write_bytes(with_wrong_events(first, max(map(raw_size, pieces(first)))))
    of_files = [in_order(reel_json(*query.split(), *files, *window)) for query in queries]
    assert of_files[0]["complete"] and of_pipe[0]["total"] > MIB
    assert [answer["functions"] for answer in of_files] == [
        answer["functions"] for answer in of_pipe]
