"""`reel export`, as go tool pprof, speedscope's schema and sqlite3 read it; also flamegraph.pl."""
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from support import mixed_trace
from support.harness import reel, reel_json, run
from support.heap import record_heap
from support.mixed_trace import ESCAPED, HOSTILE
from support.needs import need_program, needs_root
from support.targets import built
from support.written_trace import CPU, MS, Trace

COSTS = ["cpu", "leaked", "peak", "allocated", "allocations", "temporary"]
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return mixed_trace.server(tmp_path_factory.mktemp("server") / "t.reel")


def export(trace, kind, *options):
    return reel("export", trace, "--format", kind, *options).stdout


def folded(trace, *options):
    return {tuple(stack["frames"]): stack["value"]
            for stack in reel_json("folded", trace, *options)["stacks"]}


@pytest.fixture
def pprof(tmp_path):
    need_program("go")

    def read(trace, options, *flags):
        export(trace, "pprof", *options.split(), "-o", tmp_path / "profile")
        return run("go", "tool", "pprof", "-symbolize=none", *flags, tmp_path / "profile").stdout
    return read


def pprof_functions(pprof, trace, options):
    """Each function's own and total cost, in the profile's default sample type."""
    unit = {"nanoseconds": "ns", "bytes": "B"}.get(
        reel_json("top", trace, *options.split())["unit"], "count")
    table = pprof(trace, options, "-top", "-nodefraction=0", f"-unit={unit}")
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \(.*inline\))?$", table,
                      re.MULTILINE)
    return {name: (int(own), int(total)) for own, total, name in rows if name != "[stack cut]"}


def reel_functions(trace, options):
    return {row["function"]: (row["self"], row["total"])
            for row in reel_json("top", trace, *options.split())["functions"]}


@pytest.mark.parametrize("options", [*(f"--of {cost}" for cost in COSTS),
                                     "--of leaked --from 0.2s --to 0.6s"])
def test_pprof_agrees_on_each_function(pprof, server, options):
    assert pprof_functions(pprof, server, options) == reel_functions(server, options) != {}


def test_pprof_has_the_usual_types_lines_and_labels(pprof, server):
    heap = pprof(server, "--of leaked", "-raw")
    assert "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]" \
        in heap
    assert re.search(r"0x1234 M=\d remember /src/cache.h:41\b.*\n +handle /src/server.c:88", heap)
    assert "/nowhere/libcache.so c0ffee [FN][FL][LN][IN]" in heap
    assert "Comment: under 0.1% of the total (3 B) is in stacks that are cut" in heap
    assert "[stack cut]" in heap and "pid:[100" in heap
    cpu = pprof(server, "", "-raw")
    assert "samples/count cpu/nanoseconds" in cpu and "Period: 10000000" in cpu
    assert "thread:[worker]" in cpu and "Time: 2023-11-14" in cpu


def test_pprof_gets_the_estimates_of_a_sampled_trace(pprof, tmp_path):
    trace = mixed_trace.server(tmp_path / "t.reel", sample_interval=4096)
    assert pprof_functions(pprof, trace, "--of leaked")["remember"] == (409600, 409600)


@needs_root
def test_pprof_on_a_recording_has_true_addresses_and_build_ids(pprof, tmp_path):
    program = built("leak")
    trace, _ = record_heap(tmp_path, "uprobe", program)
    assert pprof_functions(pprof, trace, "") == reel_functions(trace, "") != {}
    raw = pprof(trace, "", "-raw")
    number, start, offset, path, build_id = re.search(
        r"Mappings\n(\d+): (\w+)/\w+/(\w+) (\S+) (\w+)", raw).groups()
    assert path == str(program) and f"Build ID: {build_id}" in run("readelf", "-n", path).stdout
    locations = re.findall(rf"(0x\w+) M={number} (\w+) ", raw)
    assert "main" in dict(locations).values()
    for address, function in locations:
        in_file = int(address, 16) - int(start, 16) + int(offset, 16)
        assert run("addr2line", "-fe", path, hex(in_file)).stdout.split()[0] == function


def test_speedscope_has_the_stacks_of_each_cost(server):
    document = json.loads(export(server, "speedscope"))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    for cost, profile in zip(COSTS, document["profiles"], strict=True):
        stacks = [tuple(names[frame] for frame in stack) for stack in profile["samples"]]
        assert dict(zip(stacks, profile["weights"], strict=True)) == folded(server, "--of", cost)
        assert profile["name"].startswith(cost) and profile["endValue"] == sum(profile["weights"])
    only, = json.loads(export(server, "speedscope", "--of", "peak"))["profiles"]
    assert only["unit"] == "bytes"


def test_speedscope_passes_its_own_schema(server, tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    path = Path(os.environ.get("REEL_SPEEDSCOPE_SCHEMA", ""))
    if not path.is_file():
        pytest.skip("REEL_SPEEDSCOPE_SCHEMA names no file; ./dev test fetches it")
    schema = json.loads(path.read_text())
    for trace in (server, mixed_trace.hostile(tmp_path / "t.reel")):
        document = json.loads(export(trace, "speedscope"))
        jsonschema.validate(document, schema)
    document["profiles"][0]["unit"] = "allocations"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


def perfetto(trace, phase, *options):
    events = json.loads(export(trace, "perfetto", *options))["traceEvents"]
    return [event for event in events if event["ph"] == phase]


def test_perfetto_has_slices_counters_and_names(server):
    slices = perfetto(server, "X")
    assert sorted((event["tid"], event["ts"], event["dur"], event["name"]) for event in slices
                  if event["cat"] != "call") == [
        (100, 0, 750_000, "parse"), (100, 0, 1_000_000, "main"), (100, 0, 1_000_000, "serve"),
        (100, 750_000, 250_000, "sys_read"), (101, 90_000, 20_000, "work"),
        (101, 890_000, 10_000, "[no stack]")]
    assert [(event["ts"], event["dur"], event["args"]["page-faults"]) for event in slices
            if event["name"] == "user:parse"] == [(250_000 * n, 1000, 3) for n in range(1, 5)]
    live = [event["args"]["value"] for event in perfetto(server, "C")
            if event["name"] == "live_bytes"]
    assert max(live) == reel_json("top", server, "--of", "peak")["total"]
    assert {"server", "worker"} < {event["args"]["name"] for event in perfetto(server, "M")}
    assert [event["name"] for event in perfetto(server, "i")] == ["exit"]
    assert min(event["ts"] for event in perfetto(server, "X", "--from", "0.8s")) == 790_000


def test_perfetto_bridges_jitter_but_not_a_pause(tmp_path):
    trace = Trace(sources=CPU)
    app = trace.process(100)
    for time in (10, 21, 29, 100):
        app.sample(time * MS, "main")
    assert [(event["ts"], event["dur"]) for event in perfetto(trace.write(tmp_path / "t"), "X")] \
        == [(0, 29_000), (90_000, 10_000)]


@pytest.fixture
def sqlite(tmp_path):
    need_program("sqlite3")

    def query(trace, sql, *options):
        for table in ("events", "stacks"):
            export(trace, "csv", "--table", table, *options, "-o", tmp_path / f"{table}.csv")
        result = run("sqlite3", "-json", ":memory:", ".import --csv events.csv events",
                     ".import --csv stacks.csv stacks", sql, cwd=tmp_path)
        assert result.stderr == ""
        return [tuple(row.values()) for row in json.loads(result.stdout)]
    return query


@pytest.mark.parametrize("interval", [0, 4096])
@pytest.mark.parametrize("cost, event, value", [
    ("allocated", "alloc", "size * weight"), ("cpu", "cpu_sample", "period")])
def test_sqlite_agrees_on_each_function(sqlite, tmp_path, interval, cost, event, value):
    trace = mixed_trace.server(tmp_path / "t.reel", sample_interval=interval)
    rows = sqlite(trace, f"select function, round(sum({value})) from events join stacks using "
                  f"(stack_id) where event = '{event}' and depth = 0 group by 1", "--to", "0.9s")
    assert dict(rows) == {name: own for name, (own, _) in
                          reel_functions(trace, f"--of {cost} --to 0.9s").items() if own}


def test_sqlite_has_every_event_and_finds_the_same_leak(sqlite, server):
    replayed = map(json.loads, reel("replay", server, "--json").stdout.splitlines())
    assert dict(sqlite(server, "select event, count(*) from events group by 1")) == \
        Counter(event["event"] for event in replayed)
    assert sqlite(server, "select sum(size) from (select size, event, max(rowid) from events "
                  "where space = 'heap' group by pid, address) where event = 'alloc'") == \
        [(reel_json("leaks", server)["bytes"],)]
    assert sqlite(server, "select function, file, line, inlined from stacks where depth = 0 and "
                  "line != ''") == [("remember", "/src/cache.h", "41", "1")]
    assert sqlite(server, 'select distinct label, "page-faults_value" from events '
                  "where phase = 'exit'") == [("user:parse", "10")]


def test_the_sequence_number_orders_events_whose_times_tie(sqlite, tmp_path):
    trace = Trace(recording_id=0xfeed)
    app = trace.process(100)
    for block in range(1, 51):
        app.alloc(block, block << 8, 7, "main")
        app.free(block, block << 8)
        if block <= 34:
            app.alloc(block, block << 8, 1000, "main")
    path = trace.write(tmp_path / "t.reel")

    def leaks(order):
        return sqlite(path, "select count(*), sum(size) from (select *, rank() over (partition by "
                      f"address order by cast({order} as integer) desc) as age from "
                      "(select * from events order by random())) where age = 1 and event = 'alloc'")
    report = reel_json("leaks", path)
    assert leaks("seq") == [(report["blocks"], report["bytes"])] == [(34, 34_000)] != \
        leaks("time_ns")
    assert sqlite(path, "select recording_id from events union select recording_id from stacks") \
        == [("000000000000feed",)]


def test_names_stay_text(pprof, sqlite, tmp_path):
    trace = mixed_trace.hostile(tmp_path / "t.reel")
    assert ESCAPED in pprof(trace, "--of leaked", "-raw")
    assert sqlite(trace, "select distinct function from stacks where depth = 0 union "
                  "select label from events where label != ''") == [("'" + ESCAPED,)]
    for kind in ("speedscope", "perfetto"):
        result = reel("export", trace, "--format", kind)
        assert json.dumps(HOSTILE.decode(errors="replace")) in json.dumps(json.loads(result.stdout))
        assert "events went unseen" in result.stderr and "\x1b" not in result.stderr


@pytest.mark.parametrize("options, message", [
    ("", "choose with --format"), ("--format prof", "did you mean 'pprof'?"),
    ("--format csv --of cpu", "--format csv has no use for --of"),
    ("--format pprof --table stacks", "--format pprof has no use for --table"),
    ("--format speedscope --space slab", "record with --kmem"),
    ("--format perfetto -o /dev/full", "No space left"),
    ("--format csv -o /dev/full", "No space left"),
    ("--format pprof --of leaked --to 1ms --from 1ms -o /dev/full", "No space left")])
def test_bad_usage(server, options, message):
    assert message in reel("export", server, *options.split(), status=2).stderr


@pytest.mark.parametrize("command", ["export --format csv", "export --format perfetto", "replay"])
def test_a_streaming_command_that_fails_leaves_the_earlier_file(tmp_path, public_folder, command):
    server = mixed_trace.server(public_folder / "t.reel")
    earlier = tmp_path / "out"
    earlier.write_text("earlier")
    earlier.chmod(0o640)
    reel(*command.split(), server, "--pid", 99999, "-o", earlier, status=2)
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "earlier"
    reel(*command.split(), server, "-o", earlier)
    assert earlier.read_bytes() == reel(*command.split(), server, text=False).stdout != b""
    assert list(tmp_path.iterdir()) == [earlier] and earlier.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not FLAMEGRAPH.exists(), reason="libdevel-nytprof-perl is not installed")
def test_flamegraph_pl_reads_folded_stacks(server, tmp_path):
    def draw(trace, *options):
        lines = reel("folded", trace, *options).stdout
        result = run("perl", FLAMEGRAPH, "--minwidth", "0", input=lines)
        assert result.stderr == ""
        totals = Counter()
        for name, value in re.findall(r"<title>(.*?) \(([\d,]+) samples", result.stdout):
            totals[name.removesuffix("_[k]")] += int(value.replace(",", ""))
        return totals

    for cost in COSTS:
        report, totals = reel_json("top", server, "--of", cost), draw(server, "--of", cost)
        assert totals["all"] == report["total"] > 0
        for row in report["functions"]:
            assert totals[row["function"]] == row["total"]

    # Two numbers at the end of a line would be read as a comparison.
    trace = Trace(sources=CPU)
    app = trace.process(100, "pool 1")
    app.sample(1, "main;stub 12", 500)
    app.sample(2, "main;stub 12;inner 1.5", 300)
    assert draw(trace.write(tmp_path / "t.reel")) == \
        {"all": 800, "pool_1": 800, "main": 800, "stub_12": 800, "inner_1.5": 300}
