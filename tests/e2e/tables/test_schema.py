"""What the Parquet tables hold, as a query engine reads them."""
import csv
import ctypes
import io
import re

import pytest

from support import mixed_trace
from support.harness import ROOT, reel, reel_json
from support.written_fleet import exported_leaks, leaks_by_function
from support.written_trace import (CPU, CUT, HEAP, KMEM, MS, OFF_CPU, SECOND, UNCERTAIN, US, Frame,
                                   Trace)

START = 1_700_000_000 * SECOND // US
TYPES = {"VARCHAR": "text", "string": "text", "BIGINT": "integer", "bigint": "integer",
         "DOUBLE": "real", "double": "real", "BOOLEAN": "flag", "boolean": "flag",
         "TIMESTAMP WITH TIME ZONE": "time", "timestamp": "time", "MAP(VARCHAR, VARCHAR)": "map",
         "map<string,string>": "map", "MAP(VARCHAR, BIGINT)": "map", "map<string,bigint>": "map"}


@pytest.fixture
def load(engine, tmp_path):
    def export_and_open(*arguments):
        reel("export", *arguments, "--format=parquet", "--table=events", "-o", tmp_path / "tables")
        engine.open(tmp_path / "tables")
        engine.name_events(tmp_path / "tables")
    return export_and_open


def test_the_columns_are_those_of_the_manual(engine, load, tmp_path):
    load(mixed_trace.server(tmp_path / "t.reel"))
    tables = re.findall(r"^\| column of `(\w+)` \| type \|.*\n.*\n((?:\|.*\n)+)",
                        (ROOT / "docs" / "export.md").read_text(), re.MULTILINE)
    assert sorted(dict(tables)) == sorted(path.name for path in (tmp_path / "tables").iterdir())
    for table, rows in tables:
        promised = [(name, kind) for names, kind in re.findall(r"^\| (.*?) \| (\w+) \|", rows, re.M)
                    for name in re.findall(r"`(\w+)`", names)]
        found = [(name, TYPES[kind]) for name, kind, *_ in engine.ask(f"DESCRIBE {table}")
                 if name != "day"]
        assert sorted(found) == sorted([("recording_id", "text"), ("export_id", "text"), *promised])
        # No name needs quotes.
        assert engine.ask(f"SELECT {', '.join(dict(found))} FROM {table} LIMIT 1")


def test_a_recording_says_how_far_to_trust_it(engine, load, tmp_path):
    trace = Trace(recording_id=2**64 - 2, sample_interval=4096, host="",
                  labels={"zone": "b", "empty": "", "città": "a=b"})
    trace.process(7).alloc(MS, 0x10, 64, "main")
    trace.loss(MS, 2 * MS, 5)
    trace.gap(2 * MS, 3 * MS, "the test says so")
    load(trace.write(tmp_path / "t.reel", end=4 * MS, finish=False))
    assert engine.ask(
        f"SELECT recording_id, host, {engine.micros}(started), {engine.micros}(to_time), to_ns, "
        "complete, end_reason, lost_events, gaps, warnings LIKE '%the test says so%', sources, "
        "sample_interval, leaked_bytes, labels['zone'], labels['empty'], labels['città'], "
        "labels['absent'], CAST(day AS STRING) FROM recordings") == [
        ("fffffffffffffffe", None, START, START + 4000, 4 * MS, False, None, 5, 1, True, "heap",
         4096, 4096, "b", "", "a=b", None, "2023-11-14")]
    assert engine.ask("SELECT host, bytes, blocks, uncertain FROM fleet_findings") == \
        [("fffffffffffffffe", 4096, 64, True)]


def test_each_block_has_its_life(engine, load, tmp_path):
    trace = Trace(sources=HEAP | KMEM, sample_interval=100)
    app = trace.process(7)
    app.alloc(1 * US, 0x10, 30, "main;a")
    app.free(2 * US, 0x10)
    app.free(2 * US, 0x999)
    app.alloc(3 * US, 0x10, 200, "main;b", flags=UNCERTAIN)
    app.alloc(4 * US, 0x10000, 0x3000, "main;c", kind="map")
    app.free(5 * US, 0x11000, 0x1000, kind="unmap")
    child = app.fork(6 * US, 8)
    child.alloc(7 * US, 0x10, 300, "main;d")
    child = child.exec(8 * US, "other")
    child.alloc(9 * US, 0x10, 400, "main;e")
    child.alloc(10 * US, 2**64 - 256, 500, "main;f", kind="slab_alloc", label="dentry")
    child.exit(11 * US)
    load(trace.write(tmp_path / "t.reel"))
    assert engine.ask(
        f"SELECT function, space, pid, blocks.address, {engine.micros}(birth) - {START}, "
        f"{engine.micros}(death) - {START}, fate, size, weight, bytes, uncertain, cache "
        "FROM blocks JOIN stacks USING (export_id, stack_id) WHERE depth = 0 ORDER BY 1, 4") == [
        ("a", "heap", 7, 0x10, 1, 2, "freed", 30, 100 / 30, 100, False, None),
        ("b", "heap", 7, 0x10, 3, None, "live", 200, 1, 200, True, None),
        ("c", "mmap", 7, 0x10000, 4, None, "live", 0x1000, 1, 0x1000, False, None),
        ("c", "mmap", 7, 0x11000, 4, 5, "freed", 0x1000, 1, 0x1000, False, None),
        ("c", "mmap", 7, 0x12000, 4, None, "live", 0x1000, 1, 0x1000, False, None),
        ("d", "heap", 8, 0x10, 7, 8, "exec", 300, 1, 300, False, None),
        ("e", "heap", 8, 0x10, 9, 11, "exit", 400, 1, 400, False, None),
        ("f", "slab", 8, -256, 10, None, "live", 500, 1, 500, False, "dentry")]


def test_costs_fall_into_steps_of_the_wall_clock(engine, load, tmp_path):
    trace = Trace(sources=HEAP | CPU | OFF_CPU, wall_clock_start=START * US + 400 * MS)
    app = trace.process(7, "server")
    app.alloc(0, 0x10, 30, "main;a")
    app.sample(599 * MS, "main;b")
    app.sample(600 * MS, "main;b")
    app.sample(601 * MS, "main;b")
    app.free(700 * MS, 0x10)
    app.wait(100 * MS, 1900 * MS, "main;c")
    app.wait(1950 * MS, 1951 * MS, "main;d", weight=20 * MS)
    load(trace.write(tmp_path / "t.reel"), "--step=1s")
    assert engine.ask(f"SELECT function, cost, ({engine.micros}(time) - {START}) / 1e6, value, "
                      "unit, count, thread, program FROM costs ORDER BY 1, 3") == [
        ("a", "allocated", 0, 30, "bytes", 1, None, "server"),
        ("a", "freed", 1, 30, "bytes", 1, None, "server"),
        ("b", "cpu", 0, 10 * MS, "nanoseconds", 1, "server", "server"),
        ("b", "cpu", 1, 20 * MS, "nanoseconds", 2, "server", "server"),
        ("c", "off-cpu", 0, 500 * MS, "nanoseconds", None, "server", "server"),
        ("c", "off-cpu", 1, 1000 * MS, "nanoseconds", None, "server", "server"),
        ("c", "off-cpu", 2, 300 * MS, "nanoseconds", None, "server", "server"),
        ("d", "off-cpu", 2, 20 * MS, "nanoseconds", None, "server", "server")]


@pytest.mark.parametrize("write", [mixed_trace.shop, mixed_trace.server,
                                   lambda path: mixed_trace.server(path, sample_interval=5000)])
def test_sums_are_those_of_the_reports(engine, load, tmp_path, write):
    trace = write(tmp_path / "t.reel")
    load(trace)
    assert exported_leaks(engine) == leaks_by_function(trace)
    leaks = reel_json("leaks", trace)
    assert engine.ask("SELECT sum(bytes) FROM blocks WHERE fate != 'freed'") == [(leaks["bytes"],)]
    assert engine.ask("SELECT sum(lost_bytes) FROM findings") == [(leaks["lost_bytes"],)]
    for cost, value in engine.ask("SELECT cost, sum(value) FROM costs WHERE cost != 'freed' "
                                  "GROUP BY 1"):
        assert value == reel_json("top", trace, "--of", cost)["total"]


def test_events_are_those_of_the_csv(engine, load, tmp_path):
    def as_in_csv(name, value):
        if name in ("address", "replaces") and value is not None:
            return hex(value)
        return "" if value is None else value if isinstance(value, str) else f"{value:.15g}"

    trace = mixed_trace.server(tmp_path / "t.reel", sample_interval=5000)
    load(trace)
    heading, *rows = csv.reader(io.StringIO(reel("export", trace, "--format=csv").stdout))
    columns = [f"counters['{name}']" if "-" in name else name for name in heading]
    assert [list(map(as_in_csv, heading, row)) for row in
            engine.ask(f"SELECT {', '.join(columns)} FROM events ORDER BY seq")] == rows
    assert engine.ask(f"SELECT DISTINCT {engine.micros}(time) * 1000 - time_ns FROM events") == \
        [(START * US,)]


def test_a_stack_has_one_hash_in_every_build(engine, load, tmp_path):
    hash_of = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    hash_of.restype, hash_of.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    with_lines = Frame("handle", address=0x77, lines=(("grow", "a.h", 1), ("handle", "a.c", 2)))
    for number, handle in enumerate([with_lines, Frame("handle.constprop.0", "/other/app")], 1):
        trace = Trace(recording_id=number, sources=HEAP | CPU)
        app = trace.process(number)
        app.alloc(1, 0x10, 5, ["main", handle, "_Znwm"])
        app.sample(2, [CUT, handle], number)
        load(trace.write(tmp_path / "t.reel"))
    whole, cut = (f"{hash_of(names, len(names)):016x}"
                  for names in (b"handle\nmain\n", b"handle\n[stack cut]\n"))
    for table, hashes in [("stacks", [whole, cut]), ("costs", [whole, cut]), ("findings", [whole])]:
        assert dict(engine.ask(f"SELECT stack_hash, count(DISTINCT recording_id) FROM {table} "
                               "GROUP BY 1")) == dict.fromkeys(hashes, 2)


def test_names_are_valid_text(engine, load, tmp_path):
    load(mixed_trace.hostile(tmp_path / "t.reel"))
    assert engine.ask("SELECT host FROM recordings UNION SELECT function FROM findings UNION "
                      "SELECT file FROM stacks WHERE depth = 0 UNION SELECT thread FROM costs "
                      "WHERE cost = 'cpu' UNION SELECT cache FROM blocks WHERE space = 'slab' "
                      "UNION SELECT label FROM events WHERE event = 'loss'") == \
        [(mixed_trace.ESCAPED,)]


def test_numbers_too_large_for_sql_stop_at_its_largest(engine, load, tmp_path):
    trace = Trace(wall_clock_start=2**64 - 1)
    app = trace.process(7)
    app.alloc(0, 0x10, 2**64 - 1, "main")
    app.free(2**63 + 5, 0x10)
    load(trace.write(tmp_path / "t.reel"))
    assert engine.ask("SELECT time_ns, size FROM events ORDER BY seq") == \
        [(0, 2**63 - 1), (2**63 - 1, None)]


def test_tables_without_rows_and_of_many_row_groups(engine, load, tmp_path):
    count = 3000
    trace = Trace(sources=CPU)
    app = trace.process(7, "x" * 10_000)
    for number in range(count):
        app.sample(number**3, "main", number)
    load(trace.write(tmp_path / "t.reel"))
    assert engine.ask("SELECT count(*) FROM blocks UNION ALL SELECT count(*) FROM findings") == \
        [(0,), (0,)]
    assert engine.ask("SELECT seq, time_ns, period, length(label), recording_id FROM events "
                      "JOIN (SELECT export_id FROM recordings) USING (export_id) ORDER BY seq") == \
        [(number, number**3, number, 10_000, f"{1:016x}") for number in range(count)]
    [events] = (tmp_path / "tables" / "events").glob("*/*")
    assert events.read_bytes().count(b"%016x" % 1) == 4  # once in each row group
