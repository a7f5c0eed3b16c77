"""Off-CPU and wall time in the reports and exports, from traces whose figures are known."""
import csv
import gzip
import io
import json

import pytest

from support.harness import reel, reel_json
from support.reports import replay
from support.waits import stacks, top
from support.written_trace import CPU, MS, OFF_CPU, SECOND, US, Frame, Trace, kernel


def in_libc(callers, function):
    return [*callers.split(";"), Frame(function, "/lib/libc.so.6"), *kernel("futex_wait")]


LOCK = in_libc("main;handle", "pthread_mutex_lock")
IDLE = in_libc("main;get_job", "pthread_cond_wait")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """In 10 s: a thread that waits from 1 to 7 s and then runs, and one whose wait has no end."""
    trace = Trace(sources=CPU | OFF_CPU, shortest_exact_wait=MS)
    main = trace.process(100, "server")
    pool = main.thread(101, "pool")
    pool.event("waiting", 0, 0, 1, 0, 0, 0, stack=IDLE)
    main.waiting(1 * SECOND, LOCK)
    main.wait(1 * SECOND, 7 * SECOND, LOCK)
    main.wait(7 * SECOND, 7500 * MS, [*LOCK[:-1], *kernel("[run queue]")], "runnable")
    main.sample(8 * SECOND, "main;handle;parse", 500 * MS)
    main.wait(8500 * MS, 8500 * MS + 50 * US, in_libc("main;poll_disk", "nanosleep"), weight=MS,
              written=9500 * MS)
    return trace.write(tmp_path_factory.mktemp("waits") / "a.reel", end=10 * SECOND)


def selves(report):
    return {row["function"]: row["self"] for row in report["functions"] if row["self"]}


def test_blocked_time_is_charged_to_the_programs_own_function(service):
    report = top(service)
    assert selves(report) == {"get_job": 10 * SECOND, "handle": 6 * SECOND,
                              "[run queue]": 500 * MS, "poll_disk": MS}
    assert (report["cpu_ns"], report["blocked_ns"], report["run_queue_ns"]) == \
        (None, 16001 * MS, 500 * MS)
    assert report["by_name"]["poll_disk"]["waits"] == 20
    assert report["by_name"]["handle"]["self_margin"] == 0 < report["margin"] < 10 * MS
    assert [(row["tid"], row["never_ran"]) for row in report["threads"]] == \
        [(100, False), (101, True)]
    assert selves(top(service, "--wrapper", "get_job"))["main"] == 10 * SECOND
    text = reel("top", service, "--of", "off-cpu").stdout
    assert text.startswith("16.5 s off the CPU in 2 threads: 16.0 s blocked, 500 ms in the run")
    assert "in pthread_mutex_lock: 1 wait of 6.0 s" in text and "1 thread never ran" in text


def test_wall_time_adds_the_samples(service):
    report = top(service, of="wall")
    assert (report["total"], report["cpu_ns"]) == (17001 * MS, 500 * MS)
    assert selves(report)["parse"] == 500 * MS


WINDOWS = [
    ("2s", "3s", {"get_job": SECOND, "handle": SECOND}),
    ("0s", "2s", {"get_job": 2 * SECOND, "handle": SECOND}),
    ("6s", "7.25s", {"get_job": 1250 * MS, "handle": SECOND, "[run queue]": 250 * MS}),
    ("8s", "9s", {"get_job": SECOND, "poll_disk": MS}),
    ("9s", "1min", {"get_job": SECOND}),
]


@pytest.mark.parametrize("start, end, expected", WINDOWS)
def test_a_window_and_a_cut_get_their_share(service, tmp_path, start, end, expected):
    window = "--from", start, "--to", end
    assert selves(top(service, *window)) == expected
    reel("cut", service, *window, "-o", tmp_path / "cut.reel")
    reel("verify", tmp_path / "cut.reel")
    assert selves(top(tmp_path / "cut.reel")) == expected
    assert sum(event["off_cpu_ns"] for event in replay(service, *window, "--event", "wait")) == \
        sum(expected.values())


def test_redaction_keeps_the_waits(service, tmp_path):
    reel("cut", service, "--redact", "-o", tmp_path / "cut.reel")
    assert selves(top(tmp_path / "cut.reel")) == selves(top(service))


def test_a_trace_that_is_cut_short_counts_an_open_wait_to_its_end(tmp_path):
    trace = Trace(sources=OFF_CPU)
    trace.process(100).waiting(SECOND, LOCK, written=2 * SECOND)
    path = trace.write(tmp_path / "a.reel", end=5 * SECOND, finish=False)
    report = reel_json("top", path)
    assert (report["of"], selves(report)) == ("off-cpu", {"handle": 4 * SECOND})
    assert selves(top(path, "--to", "1.5s")) == {"handle": 500 * MS}


@pytest.mark.parametrize("options, expected", [
    (["--ignore", "get_job"], {"handle", "[run queue]", "poll_disk"}),
    (["--ignore", "^pool$", "--ignore", "nanosleep"], {"handle", "[run queue]"}),
    (["--focus", "handle", "--ignore", "run queue"], {"handle"}),
    (["--tid", "101"], {"get_job"}),
])
def test_idle_threads_can_be_left_out(service, options, expected):
    report = top(service, *options)
    assert set(selves(report)) == expected
    assert sum(value for _, value in stacks(service, *options)) == report["total"]
    assert any("is left out" in text for text in report["warnings"]) == ("--tid" not in options)


def test_the_timeline_spreads_waits_over_their_spans(service):
    points = reel_json("timeline", service, "--step", "1s", "--of", "wall")["points"]
    assert [point["blocked_threads"] for point in points] == [1, 2, 2, 2, 2, 2, 2, 1, 1.001, 1]
    assert [point["run_queue_threads"] for point in points] == [0] * 7 + [0.5, 0, 0]
    assert points[7]["cpus"] == 0.5
    assert "2.00 threads" in reel("timeline", service).stdout


@pytest.mark.parametrize("cost, total", [("off-cpu", 16501 * MS), ("wall", 17001 * MS)])
def test_every_view_of_stacks_takes_the_costs(service, tmp_path, cost, total):
    folded = reel("folded", service, "--of", cost).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded) == total
    assert f"server;main;handle;pthread_mutex_lock;futex_wait_[k] {6 * SECOND}" in folded
    assert "pthread_cond_wait" in reel("flame", service, "--of", cost).stdout
    [profile] = json.loads(
        reel("export", service, "--format", "speedscope", "--of", cost).stdout)["profiles"]
    assert (sum(profile["weights"]), profile["unit"]) == (total, "nanoseconds")
    reel("export", service, "--format", "pprof", "--of", cost, "-o", tmp_path / "a.pb.gz")
    assert cost.replace("-", "_").encode() in gzip.decompress((tmp_path / "a.pb.gz").read_bytes())
    change = reel_json("diff", service, service, "--of", cost)
    assert (change["before"], change["change"]) == (total, 0)
    page = reel("report", service, "--of", cost).stdout
    assert f'data-choice="{cost}"' in page
    assert f'<div class="of-whole"><h2>{total / SECOND:.1f} s ' in page
    table = reel("export", service, "--format", "csv", "--of", cost).stdout
    assert ",wait," in table and (",cpu_sample," in table) == (cost == "wall")
    chart = reel("export", service, "--format", "perfetto", "--of", cost).stdout
    assert '"get_job"' in chart and ('"parse"' in chart) == (cost == "wall")


def test_a_wait_is_named_by_the_c_librarys_function(tmp_path):
    trace = Trace(sources=OFF_CPU)
    thread = trace.process(100)
    thread.wait(0, 2 * SECOND, in_libc("main;handle;Lock::take", "sem_wait"))
    thread.wait(2 * SECOND, 3 * SECOND, in_libc("main;handle", "read"))
    text = reel("top", trace.write(tmp_path / "a.reel"), "--of", "off-cpu", "--wrapper", "Lock::")
    assert "in sem_wait (67%), in read (33%): 2 waits of up to 2.0 s" in text.stdout


def test_the_exports_of_events_have_the_waits(service):
    rows = csv.DictReader(io.StringIO(reel("export", service, "--format", "csv").stdout))
    assert sorted((row["state"], int(row["off_cpu_ns"])) for row in rows if row["state"]) == [
        ("runnable", 500 * MS), ("sleeping", MS), ("sleeping", 6 * SECOND),
        ("sleeping", 10 * SECOND)]
    events = json.loads(reel("export", service, "--format", "perfetto").stdout)["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events
              if event["name"] == "thread_name"}
    spans = {(tracks[event["tid"]], event["name"], event["ts"], event["dur"])
             for event in events if event["ph"] == "X"}
    assert spans >= {("waits of server 100", "handle", 1e6, 6.5e6),
                     ("waits of server 100", "[run queue]", 7e6, 0.5e6),
                     ("waits of pool 101", "get_job", 0, 1e7), ("server", "parse", 7.5e6, 0.5e6)}


def test_a_cpu_report_of_an_idle_target_points_to_the_waits(service, tmp_path):
    def advice(samples):
        trace = Trace(sources=CPU)
        thread = trace.process(100)
        for number in range(samples):
            thread.sample(number * 10 * MS, "main")
        path = trace.write(tmp_path / "a.reel", end=SECOND)
        return [text for text in reel_json("top", path)["warnings"] if "off-cpu" in text]

    assert advice(3) == ["the target was on a CPU for 3% of the time: record with --off-cpu to "
                         "see where it waits"]
    assert not advice(90)
    assert "--of off-cpu shows where it waits" in reel("top", service).stdout


@pytest.mark.parametrize("header, options, message", [
    ({"sources": CPU}, ["--of", "wall"], "record with --off-cpu"),
    ({"sources": OFF_CPU}, ["--of", "wall"], "record with --cpu"),
    ({"sources": CPU | OFF_CPU, "cpu_event": "cycles"}, ["--of", "wall"], "--cpu-event cpu-clock"),
    ({}, ["--of", "peak", "--ignore", "x"], "has no use for --ignore"),
])
def test_what_a_trace_cannot_answer_is_refused(tmp_path, header, options, message):
    path = Trace(**header).write(tmp_path / "a.reel", end=SECOND)
    assert message in reel("top", path, *options, status=2).stderr
