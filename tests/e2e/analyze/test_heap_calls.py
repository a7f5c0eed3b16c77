"""Which call made a block, and what a realloc replaced, from written traces."""
import csv
import io

import pytest

from support.harness import ROOT, reel
from support.reports import replay
from support.written_trace import COUNTERS, HEAP, MS, Trace


def write(path, **header):
    trace = Trace(**header)
    main = trace.process(100)
    other = main.thread(101)
    for index, call in enumerate(["malloc", "calloc", "aligned", "new"], 1):
        main.alloc(index * MS, index * 0x1000, 8, "main;through_a_pointer", by=call)
    main.free(5 * MS, 0x1000, by="realloc")
    other.realloc(6 * MS, 0x2000, 0x2000, 16, "work;grow")
    main.alloc(7 * MS, 0x5000, 32, "main;grow", by="realloc", replaces=0x1000)
    main.alloc(8 * MS, 0x6000, 8, "main;grow", by="realloc")
    main.free(9 * MS, 0x3000)
    main.rss(10 * MS, 3 << 20, 1 << 20, 2 << 20)
    return trace.write(path)


EVENTS = [
    ("alloc", "0x1000", "malloc", ""), ("alloc", "0x2000", "calloc", ""),
    ("alloc", "0x3000", "aligned", ""), ("alloc", "0x4000", "new", ""),
    ("free", "0x1000", "realloc", ""), ("free", "0x2000", "realloc", ""),
    ("alloc", "0x2000", "realloc", "0x2000"), ("alloc", "0x5000", "realloc", "0x1000"),
    ("alloc", "0x6000", "realloc", ""), ("free", "0x3000", "", ""), ("rss", "", "", "")]


def calls(events):
    return [tuple(event.get(key, "") for key in ("event", "address", "heap_call", "replaces"))
            for event in events]


def table(trace):
    return list(csv.DictReader(io.StringIO(reel("export", trace, "--format=csv").stdout)))


def test_replay_and_the_csv_show_calls_and_links(tmp_path):
    trace = write(tmp_path / "a.reel")
    assert calls(replay(trace)) == calls(table(trace)) == EVENTS
    for rss in replay(trace)[-1], table(trace)[-1]:
        assert (int(rss["anonymous_bytes"]), int(rss["writable_bytes"])) == (1 << 20, 2 << 20)
    text = reel("replay", trace).stdout
    for part in ("0x4000, 8 B, by new, stack", "0x1000, by realloc\n", " 0x3000\n",
                 "0x5000, 32 B, by realloc of 0x1000, stack", "3.0 MiB, 1.0 MiB anonymous"):
        assert part in text


def test_new_columns_follow_all_released_ones(tmp_path):
    trace = write(tmp_path / "a.reel", sources=HEAP | COUNTERS, counters=["cs"])
    assert list(table(trace)[0])[-9:] == [
        "cs_value", "cs_enabled_ns", "cs_running_ns", "heap_call", "replaces", "anonymous_bytes",
        "writable_bytes", "seq", "recording_id"]
    assert calls(table(trace)) == EVENTS


@pytest.mark.parametrize("command", ["cut", "cut --redact", "symbolize"])
def test_a_copy_keeps_them(tmp_path, command):
    trace = write(tmp_path / "a.reel")
    reel(*command.split(), trace, "-o", tmp_path / "b.reel")
    assert calls(replay(tmp_path / "b.reel")) == EVENTS
    assert replay(tmp_path / "b.reel")[-1] == replay(trace)[-1]


def test_a_checkpoint_keeps_calls_and_may_lie_within_a_realloc(tmp_path):
    reel("cut", write(tmp_path / "a.reel"), "--from", "6.5ms", "-o", tmp_path / "b.reel")
    assert calls(table(tmp_path / "b.reel")) == [
        ("checkpoint", "0x3000", "aligned", ""), ("checkpoint", "0x4000", "new", ""),
        ("checkpoint", "0x2000", "realloc", ""), *EVENTS[7:]]


def test_they_are_unknown_in_a_trace_of_the_first_release():
    trace = ROOT / "tests" / "golden" / "version-1-preload.reel"
    assert {event["heap_call"] for event in replay(trace, "--event=alloc")} == {None}
    assert ", by " not in reel("replay", trace).stdout
