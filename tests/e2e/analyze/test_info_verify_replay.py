"""`reel info`, `verify` and `replay` on written traces."""
import json
import time

import pytest

from support.harness import reel, reel_json
from support.written_trace import COUNTERS, CPU, ENTRY, HEAP, KMEM, MS, SECOND, Trace


@pytest.fixture
def everything(tmp_path):
    trace = Trace(sources=HEAP | KMEM | CPU | COUNTERS, counters=["wall-time", "cycles"])
    app = trace.process(100, "app")
    app.alloc(1 * MS, 0x100, 64, "main;first")
    app.thread(101).alloc(2 * MS, 0x200, 8, "work")
    app.free(3 * MS, 0x100)
    app.alloc(4 * MS, 0x100, 16, "main;second")
    app.free(5 * MS, 0x100)
    app.alloc(6 * MS, 0x10000, 4096, "main", kind="map")
    app.free(7 * MS, 0x10000, 4096, kind="unmap")
    app.alloc(8 * MS, 0xff00, 32, "main", kind="slab_alloc", label="filp")
    app.free(9 * MS, 0x2000, 4096, kind="page_free")
    app.sample(10 * MS, "main")
    app.counters(11 * MS, ENTRY, [5, None], "user:f")
    app.rss(12 * MS, 1 << 20)
    app.fork(13 * MS, 200).exec(14 * MS, "tool").exit(15 * MS, 9)
    trace.loss(15 * MS, 16 * MS, 7)
    trace.gap(16 * MS, 17 * MS, "too quick")
    trace.note(17 * MS, "a remark")
    return trace.write(tmp_path / "t.reel", 20 * MS)


def replay(path, *options):
    return list(map(json.loads, reel("replay", path, "--json", *options).stdout.splitlines()))


def test_info(everything):
    info = reel_json("info", everything)
    assert (info["format_version"], info["complete"], info["duration_ns"]) == (1, True, 20 * MS)
    assert info["events"] == {"alloc": 3, "free": 2, "map": 1, "unmap": 1, "kernel_alloc": 1,
                              "kernel_free": 1, "cpu_sample": 1, "counter_snapshot": 1, "wait": 0}
    assert (info["lost"], info["stacks"]) == (7, {"whole": 6, "cut": 0})
    assert info["gaps"] == [{"from_ns": 16 * MS, "to_ns": 17 * MS, "reason": "too quick"}]
    assert [(row["pid"], row["command"], row["signal"]) for row in info["processes"]] == \
        [(100, "app", None), (200, "app", None), (200, "tool", 9)]
    assert reel_json("info", everything, "--from", "2ms", "--to", "4ms")["events"]["alloc"] == 2
    text = reel("info", everything).stdout
    assert "7 events lost, 1 gap" in text and "exit at 15.0 ms with signal 9" in text


def test_a_window_shows_processes_as_they_were_at_its_end(everything):
    def processes(*window):
        return [(row["command"], row["exited"], row["events"])
                for row in reel_json("info", everything, *window)["processes"]]

    assert processes("--from", "18ms") == [("app", False, 0), ("app", False, 0), ("tool", True, 0)]
    assert processes("--to", "2ms") == [("app", False, 2)]
    assert "<code>tool</code>" in reel("report", everything).stdout
    assert "<code>tool</code>" not in reel("report", everything, "--to", "2ms").stdout


def test_a_later_part_of_a_recording_has_its_own_length(tmp_path):
    trace = Trace()
    trace.checkpoint(50 * SECOND)
    path = trace.write(tmp_path / "t.reel", 53 * SECOND)
    assert reel_json("info", path)["duration_ns"] == 3 * SECOND
    assert 'Length<td class="left">3.0 s' in reel("report", path).stdout


def test_replay_gives_every_event(everything):
    events = replay(everything)
    assert [event["event"] for event in events] == (
        "alloc alloc free alloc free map unmap kernel_alloc kernel_free cpu_sample "
        "counter_snapshot rss fork exec exit loss loss").split()
    assert events[1] == {"time_ns": 2 * MS, "event": "alloc", "pid": 100, "tid": 101,
                         "address": "0x200", "size": 8, "stack_id": events[1]["stack_id"],
                         "heap_call": None}
    assert list(events[10]["counters"]) == ["wall-time"]
    assert [event["count"] for event in events[-2:]] == [7, None]
    text = reel("replay", everything)
    assert len(text.stdout.splitlines()) == len(events) and "a remark" in text.stderr


@pytest.mark.parametrize("options, milliseconds", [
    ("--event free,unmap", [3, 5, 7]),
    ("--event fork --event exit", [13, 15]),
    ("--tid 101", [2]),
    ("--pid 200", [13, 14, 15, 16, 17]),
    ("--from 4ms --to 6ms", [4, 5, 6]),
    ("--space mmap", [6, 7]),
    ("--address 0x100", [1, 3, 4, 5]),
    ("--address 0x120", [1, 3]),
    ("--address 10800", [6, 7]),
])
def test_replay_filters(everything, options, milliseconds):
    assert [event["time_ns"] // MS for event in replay(everything, *options.split())] == \
        milliseconds


def test_replay_says_when_nothing_matches(everything):
    assert "no event in" in reel("replay", everything, "--address", "0x999").stderr
    assert "no event in" not in reel("replay", everything, "--address", "0x100").stderr


def test_replay_shows_stacks(everything):
    events = replay(everything, "--stacks", "--address", "0x100")
    assert [[frame["function"] for frame in event.get("stack", [])] for event in events] == \
        [["first", "main"], [], ["second", "main"], []]
    assert "        second" in reel("replay", everything, "--stacks").stdout


def test_replay_paces_itself(everything):
    start = time.monotonic()
    assert len(replay(everything, "--speed", "0.05")) == 17
    assert time.monotonic() - start >= 0.016 / 0.05


def test_a_cut_trace_reads_as_far_as_it_goes(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 5, "early")
    trace.flush(1 * SECOND)
    intact = len(trace.write(tmp_path / "part.reel", 1 * SECOND, finish=False).read_bytes())
    app.alloc(2 * SECOND, 0x20, 7, "late")
    path = trace.write(tmp_path / "t.reel")
    assert "is whole: 2 events" in reel("verify", path).stdout
    whole = path.read_bytes()

    path.write_bytes(whole[:intact + 3])
    assert "cut short" in reel("verify", path, status=3).stdout
    assert not reel_json("info", path)["complete"]
    result = reel("leaks", path, "--json")
    assert json.loads(result.stdout)["bytes"] == 5
    assert result.stderr == f"reel: {path} ends early, after 1.0 s; reporting on what it holds\n"

    path.write_bytes(whole[:intact + 60] + bytes([whole[intact + 60] ^ 1]) + whole[intact + 61:])
    assert reel_json("verify", path, status=3)["damaged_places"] == 1
    assert "is damaged" in reel("leaks", path).stderr
