"""What reports say of processes that have exited, and of scans that are refused or missing."""
import pytest

from support.harness import reel, reel_json
from support.reports import leaks
from support.written_scans import LOST_ROOT, Holder, allocate, refuse, scan, unrecorded, variable
from support.written_trace import MS, SECOND, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def service(path, ends):
    """A server holds 100 B. Each of two workers has exited with 2 KiB held and 8 B lost."""
    trace = Trace()
    server = trace.process(100)
    settings = allocate(server, "main;configure", size=100)
    for pid in (101, 102):
        worker = trace.process(pid, start=pid * MS)
        cache, name = (allocate(worker, stack, size=size, time=pid * MS)
                       for stack, size in (("main;fill", 2048), ("main;name", 8)))
        scan(worker, pid * MS + 1, {variable("cache"): [Holder(cache, type="_ZTS5Cache")],
                                    LOST_ROOT: [Holder(name)]}, at_exit=True)
        worker.exit(pid * MS + 2)
    scan(server, 200 * MS, {variable("settings"): [Holder(settings)]}, at_exit=ends)
    if ends:
        server.exit(200 * MS)
    return trace.write(path)


def test_what_exited_workers_held_is_not_held(path):
    note = ("4.0 KiB that 2 exited processes held does not count as held; "
            "'reel holders --pid 102' shows the largest")
    text = reel("leaks", service(path, ends=False)).stdout
    assert text.startswith("16 B in 2 blocks is lost, in 1 place; 100 B is held (")
    assert note in text and "100 B more is held, in configure" in text and "fill" not in text
    assert "(4.0 KiB in exited processes)" in reel("leaks", path, "--top=3").stdout
    assert (leaks(path)["bytes"], leaks(path)["exited_bytes"]) == (4212, 4096)

    report = reel_json("holders", path)
    assert [(root["name"], root["bytes"]) for root in report["roots"]] == \
        [("settings", 100), ("(lost)", 16)]
    assert (report["bytes"], report["exited_bytes"], report["types"], report["warnings"]) == \
        (116, 4096, [], [note])
    assert reel_json("holders", path, "--pid=102")["roots"][0]["bytes"] == 2048


def test_all_count_once_all_have_exited(path):
    assert "4.1 KiB was still held at the exit" in reel("leaks", service(path, ends=True)).stdout
    report = reel_json("holders", path)
    assert (report["bytes"], report["exited_bytes"], report["warnings"]) == (4212, 0, [])


def test_refusals_with_one_reason_are_summed_up(path):
    trace = Trace()
    for pid in range(100, 400):
        app = trace.process(pid, origin="attached")
        app.reading(pid * MS, ("break", 1 << 24, 4096, 4096))
        refuse(app, pid * MS, "too many end at once")
    scan(trace.process(400), SECOND, {LOST_ROOT: [Holder(unrecorded(1, 8))]})
    trace.write(path)
    for command in ("leaks", "holders", "memory", "info"):
        assert reel(command, path).stdout.count("too many end at once") == 1, command
    assert leaks(path)["warnings"][0] == \
        "the scans of pid 100 app and 299 other processes were refused: too many end at once"
    assert "\nScans\n  300 scans were refused from 100 ms to 399 ms: too many end at once\n  400 " \
        in reel("info", path).stdout
    assert len(reel_json("info", path)["scans"]) == 301


def test_further_reasons_are_counted(path):
    trace = Trace()
    for pid in range(100, 110):
        refuse(trace.process(pid), MS, f"too large for {pid}")
    assert leaks(trace.write(path))["warnings"][2] == \
        "8 other scans were refused too: 'reel info' says why"


def test_only_a_process_that_ended_may_have_been_killed(path):
    trace = Trace()
    scanned, killed, running = (trace.process(pid) for pid in (100, 101, 102))
    for app in (killed, running):
        allocate(app, "main")
    killed.exit(MS, 9)
    scan(scanned, 2 * MS, {})
    assert [warning.split(", so")[0] for warning in leaks(trace.write(path))["warnings"]] == [
        "there is no scan of pid 101 app, which may have been killed",
        "there is no scan of pid 102 app",
        "pid 101 app was ended at 1.0 ms by SIGKILL, which is what the OOM killer sends"]


@pytest.mark.parametrize("method", ["inject", "census"])
def test_a_refusal_leads_when_there_is_nothing_else(path, method):
    trace = Trace(heap_method=method)
    app = trace.process(100, origin="attached")
    if method != "census":
        app.free(2, allocate(app, "main").address)
    refuse(app, MS, "too large")
    text = reel("leaks", trace.write(path)).stdout
    assert text.startswith("The scan was refused, so what is lost or held is unknown (")
    assert "reel holders" not in text + reel("top", path, "--of=peak").stdout


def test_diff_refuses_a_census(path, tmp_path):
    trace = Trace(heap_method="census")
    scan(trace.process(100, origin="attached"), MS, {LOST_ROOT: [Holder(unrecorded(1, 8))]})
    census, recording = trace.write(tmp_path / "census.reel"), service(path, ends=True)
    for pair in ((census, recording), (recording, census)):
        assert "census.reel is a census" in reel("diff", *pair, status=2).stderr
