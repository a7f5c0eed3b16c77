"""The files in sql/, on many hosts and on the overlapping exports of one."""
import signal

import pytest

from support import ageing, written_fleet
from support.harness import reel
from support.processes import finish, read_message
from support.written_fleet import exported_leaks, leaks_by_function
from support.written_trace import CPU, HEAP, MS, OFF_CPU, SECOND, Trace

SYNC, SEGMENT = b"\xf3R\xc5k", 1


def export(folder, *arguments):
    reel("export", *arguments, "--format=parquet", "-o", folder)


def test_the_queries_on_a_fleet(engine, tmp_path):
    (tmp_path / "traces").mkdir()
    for number in range(8):
        written_fleet.write_host(tmp_path / "traces", number)
    export(tmp_path / "tables", "--merge", tmp_path / "traces")
    engine.open(tmp_path / "tables")
    written_fleet.assert_queries(engine, 8)
    assert len(engine.run("growing-findings.sql")) == 1
    assert exported_leaks(engine) == leaks_by_function("--merge", tmp_path / "traces")


def everything(engine, folder):
    """All that must not depend on how a recording was split into exports."""
    engine.open(folder)
    return (exported_leaks(engine), engine.ask("SELECT round(sum(seconds), 6) FROM exports"),
            engine.ask("SELECT time, cost, stack_hash, pid, sum(value) FROM fleet_costs "
                       "GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"),
            engine.ask("SELECT birth, death, fate, pid, address, bytes FROM fleet_blocks "
                       "ORDER BY 1, 2, 3, 4, 5, 6"))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Twelve seconds with a segment for each three. Events tie with the segments' starts."""
    trace = Trace(sources=HEAP | CPU | OFF_CPU, wall_clock_start=1_700_000_000 * SECOND + 300 * MS)
    app, worker = trace.process(100), trace.process(200, "worker")
    sleeper = app.thread(101)
    live = {}

    def alloc(process, time, address, stack):
        live[process, address] = (time, address, address, stack)
        process.alloc(*live[process, address])

    sleeper.waiting(500 * MS, "main;sleep")
    for second in range(1, 13):
        time = second * SECOND
        app.sample(time, "main;before")
        alloc(app, time, 100 + second, "main;leak")
        if second % 3 == 0:
            for (process, _), block in live.items():
                process.alloc(*block, live=True)
            trace.checkpoint(time)
            if second < 10:
                sleeper.waiting(500 * MS, "main;sleep", written=time)
        app.sample(time, "main;after")
        alloc(app, time, 200 + second, "main;cache")
        if second > 4:
            app.free(time, live.pop((app, 200 + second - 4))[1])
        if second < 5:
            alloc(worker, time, 300 + second, "main;leak")
        if second == 5:
            worker.exit(time)
            live = {key: block for key, block in live.items() if key[0] is app}
        if second == 10:
            sleeper.wait(500 * MS, time, "main;sleep")
        trace.flush(time)
    return trace.write(tmp_path_factory.mktemp("service") / "whole.reel")


def dump(trace, first, last):
    """The bytes from the segment that starts at the second `first`, up to the second `last`."""
    signature, *chunks = trace.read_bytes().split(SYNC)
    ends = [int.from_bytes(chunk[24:32], "little") // SECOND for chunk in chunks]
    [start] = [index for index, chunk in enumerate(chunks)
               if chunk[0] == SEGMENT and ends[index] == first]
    return SYNC.join([signature, *(chunk for chunk, end in zip(chunks[start:], ends[start:])
                                   if end <= last)])


@pytest.mark.parametrize("windows", [
    [(0, 4), (3, 8), (6, 12)], [(0, 2), (0, 5), (3, 7), (3, 10), (9, 12)], [(0, 12), (3, 7)],
    [(0, 12), (9, 12)], [(0, 6), (6, 12)]], ids=str)
def test_overlapping_exports_count_everything_once(engine, tmp_path, service, windows):
    export(tmp_path / "whole", service, "--step=2s")
    dumps = [tmp_path / f"{first}-{last}.reel" for first, last in windows]
    for path, window in zip(dumps, windows):
        path.write_bytes(dump(service, *window))
        export(tmp_path / "dumps", path, "--step=2s")
    whole = everything(engine, tmp_path / "whole")
    assert everything(engine, tmp_path / "dumps") == whole
    assert whole[0] == leaks_by_function("--merge", *dumps) == {
        "leak": (sum(range(101, 113)) + sum(range(301, 305)), 16),
        "cache": (sum(range(209, 213)), 4)}
    assert engine.ask("SELECT cost, sum(value) FROM fleet_costs WHERE unit = 'nanoseconds' "
                      "GROUP BY 1 ORDER BY 1") == [("cpu", 240 * MS), ("off-cpu", 9500 * MS)]
    assert engine.ask("SELECT sum(count) > 24 FROM costs WHERE cost = 'cpu'") == [(True,)]


def test_what_no_dump_holds_is_left_out(engine, tmp_path, service):
    for first, last in [(0, 2), (9, 12)]:
        (tmp_path / "dump.reel").write_bytes(dump(service, first, last))
        export(tmp_path / "tables", tmp_path / "dump.reel")
    leaks, seconds, *_ = everything(engine, tmp_path / "tables")
    assert (leaks["leak"], seconds) == ((sum(range(101, 113)), 12), [(5,)])


@pytest.mark.parametrize("options", [["--rotate", "24K"], ["--keep", "64K"]], ids=" ".join)
def test_the_recorders_files_add_up_to_their_recording(engine, tmp_path, options):
    phases = 10
    with ageing.recorded(tmp_path / "app.reel", "preload", *options) as recorder:
        for _ in range(phases):
            ageing.run_phases(recorder)
            if "--keep" in options:
                recorder.send_signal(signal.SIGUSR1)
                read_message(recorder, "wrote ")
        finish(recorder)
    files = sorted(tmp_path.glob("*.reel"))
    for path in files:
        export(tmp_path / "each", path, "--symbols=recorded")
    export(tmp_path / "together", *files, "--symbols=recorded")
    together = everything(engine, tmp_path / "together")
    assert everything(engine, tmp_path / "each") == together
    assert together[0] == leaks_by_function("--merge", *files, "--symbols=recorded")
    assert engine.ask("SELECT count(DISTINCT from_ns) > 2 FROM recordings") == [(True,)]
    assert engine.ask("SELECT count(*) FROM fleet_blocks WHERE space = 'heap'") == \
        [(phases * (ageing.ROUNDS + 1) + 7,)]


def test_the_time_between_dumps_is_not_recorded_time(engine, tmp_path, service):
    dumps = [tmp_path / "a.reel", tmp_path / "b.reel"]
    for path, window in zip(dumps, [(0, 2), (9, 12)]):
        path.write_bytes(dump(service, *window))
    export(tmp_path / "tables", *dumps)
    assert everything(engine, tmp_path / "tables")[1] == [(5,)]


def test_a_short_last_file_hides_no_growth(engine, tmp_path):
    trace = Trace(labels={"version": "1.5"})
    app, live = trace.process(100), []
    for step in range(1, 102):
        live.append((step * 100 * MS, step << 16, 1000, "main;remember_request"))
        app.alloc(*live[-1])
        if step == 100:
            for block in live:
                app.alloc(*block, live=True)
            trace.checkpoint(10 * SECOND)
    whole = trace.write(tmp_path / "whole.reel", 10_200 * MS)
    first, last = dump(whole, 0, 10), dump(whole, 10, 10)
    for data in (first[:first.index(last[12:60])], last):
        (tmp_path / "file.reel").write_bytes(data)
        export(tmp_path / "tables", tmp_path / "file.reel")
    engine.open(tmp_path / "tables")
    rate = pytest.approx(10_000, rel=0.03)
    assert engine.ask("SELECT trend FROM fleet_findings") == [("unknown",)]
    assert engine.run("growing-findings.sql") == [("remember_request", rate, 1, 1, 101_000, 101)]
    assert engine.run("hosts-with-leak.sql") == \
        [("example", "1.5", rate, 101_000, 101, None, False)]
