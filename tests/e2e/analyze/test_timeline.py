"""`reel timeline` on written traces."""
import csv
import os

import pytest

from support.harness import reel, reel_json
from support.written_trace import COUNTERS, CPU, HEAP, MS, SECOND, TIMER, Trace

MIB = 1 << 20


@pytest.fixture
def ramp(tmp_path):
    """10 s of a steady leak, with a brief spike, and an RSS that stays up after it."""
    trace = Trace(sources=HEAP | CPU | COUNTERS, counters=["wall-time", "=faults"])
    app = trace.process(100)
    for step in range(1000):
        time = step * 10 * MS
        app.alloc(time, 0x1000 + step, 1000, "leak")
        if step and step <= 500:
            app.sample(time, "busy", 10 * MS)
        if step % 50 == 0 and step >= 100:
            app.rss(time, (50 if step > 350 else 2) * MIB)
        if step % 200 == 0:
            app.counters(time, TIMER, [time, step * 3])
        if step == 350:
            app.alloc(time, 0x10, 40 * MIB, "spike")
            app.free(time + 1, 0x10)
        if step == 720:
            trace.loss(6900 * MS, time, 4)
    return trace.write(tmp_path / "t.reel", 10 * SECOND)


def column(report, key):
    return [point[key] for point in report["points"]]


def test_every_series_shares_one_clock(ramp):
    report = reel_json("timeline", ramp, "--step", "1s")
    assert column(report, "time_ns") == [second * SECOND for second in range(10)]
    live = [100_000 * second for second in range(1, 11)]
    live[3] = 351_000 + 40 * MIB
    assert column(report, "live_bytes") == live
    assert column(report, "rss_bytes") == [None] + [2 * MIB] * 3 + [50 * MIB] * 6
    assert column(report, "allocations_per_second") == [100] * 3 + [101] + [100] * 6
    assert column(report, "cpus") == [1] * 5 + [0] * 5
    assert column(report, "=faults_per_second") == [300] * 8 + [None] * 2
    assert column(report, "uncertain") == [second in (6, 7) for second in range(10)]
    assert report["uncertain"]


def test_json_names_the_space(ramp):
    assert reel_json("timeline", ramp)["space"] == "heap"
    assert reel_json("timeline", ramp, "--of", "cpu")["space"] is None


def test_a_size_that_follows_its_exit_is_not_kept(tmp_path):
    trace = Trace(sources=HEAP)
    parent, child = trace.process(100), trace.process(101)
    parent.rss(0, MIB)
    child.rss(0, 4 * MIB)
    child.exit(500 * MS)
    child.rss(501 * MS, 5 * MIB)
    report = reel_json("timeline", trace.write(tmp_path / "t.reel", 2 * SECOND), "--step", "1s")
    assert column(report, "rss_bytes") == [5 * MIB, MIB]


def test_the_default_step_is_round_and_loses_nothing(ramp):
    report = reel_json("timeline", ramp)
    assert (report["step_ns"], len(report["points"])) == (50 * MS, 200)
    assert max(column(report, "live_bytes")) == reel_json("top", ramp, "--of", "peak")["total"]
    assert sum(column(report, "allocated_bytes_per_second")) / 20 == 1_000_000 + 40 * MIB


def test_a_window_starts_with_what_was_live(ramp):
    report = reel_json("timeline", ramp, "--from", "5s", "--to", "6.99s", "--step", "1s",
                       "--of", "leaked")
    assert report["points"] == [
        {"time_ns": 5 * SECOND, "live_bytes": 600_000, "rss_bytes": 50 * MIB, "uncertain": False},
        {"time_ns": 6 * SECOND, "live_bytes": 700_000, "rss_bytes": 50 * MIB, "uncertain": True}]


def test_processes_add_up_until_they_exit(tmp_path):
    trace = Trace()
    for pid in (100, 200):
        process = trace.process(pid)
        process.alloc(0, 0x10, pid, "main")
        process.rss(0, 10 * pid)
    process.exit(1500 * MS)
    path = trace.write(tmp_path / "t.reel", 3 * SECOND)
    report = reel_json("timeline", path, "--step", "1s")
    assert column(report, "live_bytes") == [300, 300, 100]
    assert column(report, "rss_bytes") == [3000, 3000, 1000]
    assert column(reel_json("timeline", path, "--step", "1s", "--pid", "200"), "rss_bytes") == \
        [2000, 2000, 0]


def test_csv_has_the_same_figures_and_no_formula(ramp):
    result = reel("timeline", ramp, "--csv", "--step", "1s")
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert [int(row["live_bytes"]) for row in rows] == \
        column(reel_json("timeline", ramp, "--step", "1s"), "live_bytes")
    assert (rows[0]["rss_bytes"], rows[0]["'=faults_per_second"]) == ("", "300")
    assert "4 events were lost" in result.stderr


@pytest.mark.parametrize("locale, bar", [("C", "#"), ("C.UTF-8", "\u2588")])
def test_the_chart_fits_and_shows_the_spike(ramp, locale, bar):
    lines = reel("timeline", ramp, env={**os.environ, "LC_ALL": locale},
                 encoding="utf-8").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    title = next(index for index, line in enumerate(lines) if line.startswith("live heap"))
    assert lines[title].startswith("live heap: highest 40.3 MiB, in the column from 3.")
    assert lines[title + 1].split() == ["50.0", "MiB", "|"]
    assert lines[title + 3].count(bar) == 1
    assert "!" in lines[title + 7]


def test_an_instant_is_one_point(tmp_path):
    trace = Trace()
    trace.process(100).alloc(0, 0x10, 5, "main")
    assert column(reel_json("timeline", trace.write(tmp_path / "t.reel")), "live_bytes") == [5]


def test_a_counter_has_its_rate_where_snapshots_cover_part_of_a_step(tmp_path):
    trace = Trace(sources=COUNTERS, counters=["page-faults"])
    app = trace.process(100)
    trace.checkpoint(SECOND)
    for time in range(1300, 4000, 400):
        app.counters(time * MS, TIMER, [time])
    report = reel_json("timeline", trace.write(tmp_path / "t.reel"), "--to", "3s", "--step", "1s")
    assert column(report, "page-faults_per_second") == [1000, 1000]
