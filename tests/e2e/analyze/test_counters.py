"""`reel counters` on written traces, which stand in for hardware counters too."""
import pytest

from support.harness import reel, reel_json
from support.written_trace import COUNTERS, ENTRY, EXIT, MS, SECOND, TIMER, Trace


def counting(*names, **header):
    return Trace(sources=COUNTERS, counters=["wall-time", *names], **header)


def call(thread, start, duration, *spent, function="user:f"):
    """Each reading starts from an arbitrary running total."""
    before = [(7, 5, 3) if isinstance(added, tuple) else 1000 for added in spent]
    after = [(7 + added[0], 5 + added[1], 3 + added[2]) if isinstance(added, tuple)
             else added if added is None else 1000 + added for added in spent]
    thread.counters(start, ENTRY, [start, *before], function)
    thread.counters(start + duration, EXIT, [start + duration, *after], function)


@pytest.fixture
def counters(tmp_path):
    def report(trace, *options):
        return reel_json("counters", trace.write(tmp_path / "t.reel"), *options)
    return report


def test_totals_percentiles_and_slowest_calls(counters, tmp_path):
    trace = counting("page-faults", counted_functions=["user:f", "user:never"])
    app = trace.process(100)
    for index in range(200):
        call(app, index * MS, (index * 37) % 200 + 1, 10)
    called, never = counters(trace)["functions"]
    assert (called["name"], called["calls"], called["unmatched"]) == ("user:f", 200, 0)
    assert called["counters"]["wall-time"] == {
        "total": 20100, "mean": 100.5, "p50": 100, "p99": 198, "max": 200, "calls": 200,
        "running_share": 1}
    assert called["counters"]["page-faults"]["total"] == 2000
    assert [slow["duration_ns"] for slow in called["slowest"]] == [200, 199, 198, 197, 196]
    assert called["slowest"][0]["time_ns"] == 27 * MS
    assert (never["calls"], never["counters"]) == (0, {})
    text = reel("counters", tmp_path / "t.reel").stdout
    assert "page-faults 2,000 10 10 10 10" in " ".join(text.split())
    assert "200 ns at 0.027000 s, tid 100, page-faults 10" in text
    window = counters(trace, "--from", "10ms", "--to", f"{20 * MS + 1}ns")["functions"][0]
    assert (window["calls"], window["unmatched"]) == (10, 0)


def test_percentiles_stay_close_over_many_distinct_values(counters):
    trace = counting()
    app = trace.process(100)
    for index in range(20_000):
        call(app, index * SECOND, (index + 1) * 1001)
    wall = counters(trace)["functions"][0]["counters"]["wall-time"]
    assert wall["p50"] == pytest.approx(10_000 * 1001, rel=0.001)
    assert wall["p99"] == pytest.approx(19_800 * 1001, rel=0.001)
    assert (wall["max"], wall["total"]) == (20_000 * 1001, 1001 * 20_000 * 20_001 // 2)


def test_recursion_threads_and_unmatched_ends(counters):
    trace = counting("page-faults")
    app = trace.process(100)
    other = app.thread(101)
    app.counters(1, EXIT, [1, 0], "f", call=9)
    app.counters(2, ENTRY, [2, 0], "f", call=1)  # left by longjmp
    app.counters(10, ENTRY, [10, 0], "f", call=1)
    other.counters(11, ENTRY, [11, 500], "f", call=1)
    app.counters(12, ENTRY, [12, 10], "f", call=2)
    app.counters(13, EXIT, [13, 20], "f", call=2)
    other.counters(14, EXIT, [14, 503], "f", call=1)
    app.counters(15, EXIT, [15, 20], "f", call=1)
    app.counters(16, ENTRY, [16, 20], "f", call=1)
    [function] = counters(trace)["functions"]
    assert (function["calls"], function["unmatched"]) == (3, 3)
    faults = function["counters"]["page-faults"]
    assert (faults["total"], faults["mean"], faults["max"]) == (23, 11, 20)


def test_multiplexed_counters_are_scaled(counters, tmp_path):
    trace = counting("cycles", "instructions", "cache-misses", "branch-misses")
    app = trace.process(100)
    call(app, 0, 100, (1000, 100, 50), (4000, 100, 100), (1, 100, 25), (0, 100, 0))
    call(app, 200, 100, (0, 100, 0), (4000, 100, 100), (3, 100, 25), (0, 100, 0))
    report = counters(trace)
    [function] = report["functions"]
    assert function["counters"]["cycles"] == {
        "total": 4000, "mean": 2000, "p50": 2000, "p99": 2000, "max": 2000, "calls": 1,
        "running_share": 0.25}
    assert function["counters"]["instructions"]["running_share"] == 1
    assert "branch-misses" not in function["counters"]
    assert function["ratios"] == {"instructions_per_cycle": 2,
                                  "cache_misses_per_million_instructions": 2000}
    assert report["estimated"]
    text = reel("counters", tmp_path / "t.reel").stdout
    assert "25.0%" in text and "branch-misses never got its turn" in text


def test_absent_counters_are_not_zero(counters):
    trace = counting("page-faults", "sometimes", unavailable_counters=["cycles"])
    app = trace.process(100)
    call(app, 0, 10, None, 4)
    call(app, 20, 10, None, None)
    call(app, 40, 10, None, -1)
    report = counters(trace)
    [function] = report["functions"]
    assert list(function["counters"]) == ["wall-time", "sometimes"]
    assert (function["counters"]["sometimes"]["mean"], function["ratios"]) == (4, {})
    assert report["unavailable"] == ["cycles"]
    assert "sometimes was read in 1 of the 3 calls of user:f" in report["warnings"]


def test_the_timer_gives_the_whole_target(counters):
    trace = counting("task-clock", "cycles")
    app = trace.process(100)
    for second in range(1, 11):
        time = second * SECOND
        app.counters(time, TIMER, [99 * SECOND + time, time // 2, (second * 100, time, time // 4)])
    target = counters(trace)["target"]
    assert target["counters"]["wall-time"]["total"] == 10 * SECOND
    assert target["counters"]["cycles"] == {"total": 4000, "per_second": 400, "running_share": 0.25}
    assert target["ratios"] == {"cpus_busy": 0.5}
    window = counters(trace, "--from", "2s", "--to", "5s")["target"]
    assert (window["from_ns"], window["counters"]["cycles"]["total"]) == (2 * SECOND, 1200)
    assert counters(trace, "--pid", "100")["target"] is None
