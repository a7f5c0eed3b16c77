"""What `reel leaks` and `--of lost` make of scans."""
import gzip
import html
import json

import pytest

from support.harness import reel, reel_json
from support.reports import leaks, site_of
from support.written_scans import (AFTER_LOSS, DISTURBED, END, HIDDEN_POINTERS, INHERITED, LOST,
                                   LOST_ROOT, PARTIAL, POSSIBLE, RUN, SESSION, UNREADABLE, WALKED,
                                   Holder, allocate, allocate_in_turn, framed, put_rows, refuse,
                                   row, scan, unrecorded, variable)
from support.written_trace import MS, SECOND, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def classes(lost=0, indirect=0, possible=0, reachable=0, unscanned=0):
    return dict(lost=lost, indirect=indirect, possible=possible, reachable=reachable,
                unscanned=unscanned)


def job(path, **begin):
    """It loses 5 of 8 headers with their values, and holds a table and an arena."""
    trace = Trace()
    app = trace.process(100)
    table = allocate(app, "main;make_table", size=9000)
    arena = allocate(app, "main;make_arena", size=500)
    headers = allocate(app, "main;parse", 8, 10, time=2 * MS)
    values = allocate(app, "main;parse;copy_value", 5, 100, time=4 * MS)
    scan(app, 10 * MS, {variable("table"): [Holder(table, [Holder(headers[5:])])],
                        variable("arena"): [Holder(arena, held=POSSIBLE)],
                        LOST_ROOT: [Holder(headers[:5], [Holder(values)])]}, at_exit=True, **begin)
    app.exit(12 * MS)
    return trace.write(path)


def test_what_is_lost_leads_and_what_is_lost_with_it_is_joined(path):
    assert reel("leaks", job(path)).stdout == (
        "550 B in 10 blocks is lost, in 1 place; 9.3 KiB was still held at the exit "
        "(12.0 ms, pid 100 app, no events lost)\n\n"
        "1. parse  app+0x1000   lost   580 B in 13 blocks, 2 stacks\n"
        "     77% of its blocks are lost (550 B)\n"
        "     with copy_value (app+0x1000, 500 B)\n"
        "     from main (app+0x1000)\n\n"
        "9.3 KiB more is held, most of it in make_table (app+0x1000). --top 3 lists all.\n")
    report = leaks(path, "--objects")
    assert report["classes"] == classes(50, 500, 500, 9030)
    parse, table, arena = report["findings"]
    assert (parse["classes"], parse["held_by"]) == (classes(50, 500, reachable=30), [])
    assert [part["function"] for part in parse["joined"]] == ["copy_value"]
    assert [report["sites"][index]["bytes"] for index in parse["sites"]] == [500, 80]
    assert (table["held_by"], arena["held_by"]) == \
        (["table", "make_table"], ["arena", "make_arena"])
    assert site_of(report, "parse")["lost_blocks"] == 5
    assert [block["class"] for block in report["objects"] if block["size"] == 10] == \
        ["lost"] * 5 + ["reachable"] * 3
    text = reel("leaks", path, "--objects").stdout
    assert "indirect   copy_value" in text and "80 B in 8 blocks, 50 B lost" in text
    assert "500 B in 1 block, held" in text


def test_a_life_ends_at_the_moment_of_its_last_scan(path):
    assert site_of(leaks(job(path)), "parse")["oldest_age_ns"] == 8 * MS


@pytest.mark.parametrize("options, expected", [
    (["--from=3ms"], classes(indirect=500)),
    (["--older-than=7ms"], classes(50, 0, 500, 9030)),
    (["--to=10ms"], classes(50, 500, 500, 9030)),
    (["--to=9ms"], None), (["--from=10500us"], None), (["--space=mmap"], None)])
def test_a_scan_counts_if_its_moment_is_in_the_window(path, options, expected):
    report = leaks(job(path, written=11 * MS), *options)
    assert report["classes"] == expected
    assert not expected or sum(expected.values()) == report["bytes"]


@pytest.mark.parametrize("written, lost", [(5, 20), (6, 10)])
def test_a_block_that_is_younger_than_the_scan_is_unscanned(path, written, lost):
    trace = Trace()
    app = trace.process(100)
    app.alloc(4, 0x100, 10, "main")
    app.alloc(5, 0x200, 10, "main")
    put_rows(app, written, framed([row(RUN, LOST, (0x100, 0x1000))], 5))
    app.alloc(7, 0x300, 10, "main")
    report = leaks(trace.write(path))
    assert report["classes"] == classes(lost, unscanned=30 - lost)
    assert "after its process's last scan" in report["warnings"][0]


def test_the_latest_whole_scan_decides_and_unknown_records_are_passed_over(path):
    trace = Trace()
    app = trace.process(100)
    blocks = allocate(app, "main", 3, 16)
    all_lost = [row(RUN, LOST, (blocks.address, 48))]
    put_rows(app, 2, framed(all_lost, 2))
    put_rows(app, 3, framed([row(200, 7, (1, 2, 3)), row(RUN, LOST, (blocks.address, 16)),
                             row(RUN, 99, (blocks.address + 16, 16))], 3, flags=1 << 40))
    put_rows(app, 4, [*framed(all_lost, 4)[:-1], row(END, 0, (0, 2))])
    put_rows(app, 5, framed(all_lost, 5)[:-1])
    trace.write(path)
    assert leaks(path)["classes"] == classes(16, unscanned=32)
    assert leaks(path, "--to=2ns")["classes"] == classes(48)


def test_a_program_that_loses_nothing_is_not_said_to_leak(path):
    trace = Trace()
    app = trace.process(100)
    blocks = allocate(app, "main;intern", 4, 256)
    scan(app, MS, {variable("_ZL5names"): [Holder(blocks, held=POSSIBLE)]}, at_exit=True)
    app.exit(MS)
    text = reel("leaks", trace.write(path)).stdout
    assert text.startswith("Nothing is lost; 1.0 KiB was still held at the exit (")
    assert "   held   1.0 KiB in 4 blocks\n     held by names -> intern\n" in text
    assert "leaked" not in text and "never freed" not in text and "--scan" not in text


@pytest.mark.parametrize("flaw", ["gap", "note", "unscanned", "unreadable"])
def test_the_headline_promises_no_more_than_the_gate(path, flaw):
    trace = Trace()
    app = trace.process(100)
    blocks = allocate(app, "main;intern")
    {"gap": lambda: trace.gap(MS // 2, MS // 2 + 1, "why"),
     "note": lambda: trace.note(MS // 2, "the heap of sh is unseen"),
     "unscanned": lambda: allocate(trace.process(101), "main")}.get(flaw, lambda: None)()
    scan(app, MS, {variable("names"): [Holder(blocks)]},
         flags=WALKED | (UNREADABLE if flaw == "unreadable" else 0))
    result = reel("leaks", trace.write(path), "--fail-on=lost", status=3)
    assert result.stdout.startswith("Nothing was found to be lost")


def test_without_a_scan_the_report_points_to_one(path):
    trace = Trace()
    allocate(trace.process(100), "main")
    assert "record with --scan." in reel("leaks", trace.write(path)).stdout
    for command in ("top", "timeline"):
        assert "record with --scan" in reel(command, path, "--of=lost", status=2).stderr


def test_growth_in_one_holder_is_one_finding(path):
    trace = Trace()
    app = trace.process(100)
    server = allocate(app, "main;start")
    nodes, buffers, lines, headers = allocate_in_turn(
        app, [("main;register", 40), ("main;fill", 1000), ("main;log", 200), ("main;parse", 100)],
        100, 100 * MS, 100 * MS)
    scan(app, 10 * SECOND, {
        variable("server"): [Holder(server, [Holder(nodes, [Holder(buffers)]), Holder(lines)])],
        LOST_ROOT: [Holder(headers)]})
    report = leaks(trace.write(path))
    assert [(finding["function"], finding["held_by"], finding["bytes"])
            for finding in report["findings"]] == [
        ("register", ["server", "start", "register"], 104_000),
        ("log", ["server", "start", "log"], 20_000), ("parse", [], 10_000),
        ("start", ["server", "start"], 64)]
    assert report["findings"][0]["bytes_per_second"] == pytest.approx(10_400, rel=0.05)
    assert len(report["sites"]) == 5
    text = reel("leaks", path).stdout
    assert "in 3 places; 9.8 KiB in 100 blocks is lost (" in text.splitlines()[0]
    assert "; held by server -> start -> register\n     with fill (" in text
    assert "3. parse  app+0x1000      lost " in text and "B/s" in text.split("3. parse")[1]


def test_a_table_that_rose_too_seldom_for_a_trend_joins_what_grows_in_it(path):
    trace = Trace()
    app = trace.process(100)
    tables, values = [], []
    for number in range(100):
        values.append(allocate(app, "main;make_value", size=500, time=number * 100 * MS))
        if number in (50, 90):
            tables.append(allocate(app, "main;insert", size=9000, time=number * 100 * MS))
    scan(app, 10 * SECOND, {variable("map"): [Holder(tables, [Holder(values)])]})
    report = leaks(trace.write(path))
    assert site_of(report, "insert")["trend"] == "unknown"
    assert [(each["function"], each["trend"]) for each in report["findings"]] == \
        [("insert", "growing")]


def test_a_finding_that_is_mostly_held_is_only_partly_lost(path):
    trace = Trace()
    app = trace.process(100)
    head, names = allocate(app, "main;parse", size=8), allocate(app, "main;copy", 50, 10)
    scan(app, MS, {variable("names"): [Holder(names[2:])],
                   LOST_ROOT: [Holder(head, [Holder(names[:2])])]})
    assert ("1. copy  app+0x1000    partly lost   500 B in 50 blocks\n     4% of its blocks are "
            "lost (20 B), indirectly; the rest is held by names -> copy\n") in \
        reel("leaks", trace.write(path)).stdout


def test_what_hangs_from_a_suppressed_block_is_suppressed(path, tmp_path):
    (tmp_path / "s").write_text("leak:load_font\n")
    trace = Trace()
    app = trace.process(100)
    font, names = allocate(app, "main;load_font"), allocate(app, "main;copy_name", 4, 10, time=MS)
    glyphs = allocate(app, "main;add_glyph", 2, 7, time=MS)
    scan(app, 2 * MS, {LOST_ROOT: [Holder(font, [Holder(names[:3]), Holder(glyphs)]),
                                   Holder(names[3:])]})
    trace.write(path)
    for window, suppressed in (([], 108), (["--from=1ms"], 44)):
        options = [path, "--suppressions", tmp_path / "s", *window]
        report = leaks(*options, "--objects")
        assert (report["classes"], report["suppressed_bytes"]) == (classes(10), suppressed)
        assert (len(report["objects"]), len(report["sites"]), report["blocks"]) == (1, 1, 1)
        top = reel_json("top", *options, "--of=lost")
        assert (top["total"], top["suppressed_bytes"]) == (10, suppressed)


def test_sampled_classes_are_estimates_and_a_walk_gives_the_exact_loss(path):
    trace = Trace(sample_interval=1000)
    app = trace.process(100)
    blocks = allocate(app, "main;parse", 3, 100)
    scan(app, MS, {LOST_ROOT: [Holder([blocks[:2], unrecorded(15, 100)])],
                   variable("last"): [Holder(blocks[2:])]})
    report = leaks(trace.write(path))
    assert (report["bytes"], report["classes"]) == (3000, classes(2000, reachable=1000))
    assert (report["lost_bytes"], report["lost_blocks"]) == (1700, 17)
    assert report["unrecorded"]["lost"] == [
        dict(bytes=1500, blocks=15, type=None, size=100, likely_origin="parse")]


def test_what_was_lost_before_an_attach_gets_its_type_and_likely_origin(path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    sessions = allocate(app, "main;new_session", 2, 120, time=MS)
    scan(app, 2 * MS, {
        variable("sessions"): [Holder(sessions, type=SESSION)],
        LOST_ROOT: [Holder(unrecorded(50, 120), [Holder(unrecorded(50, 8))], type=SESSION)]})
    text = reel("leaks", trace.write(path)).stdout
    assert text.startswith("6.2 KiB in 100 blocks is lost; 240 B is held (")
    assert ("6.2 KiB in 100 lost blocks has no site, since it was allocated before the recording, "
            "or unseen:\n   5.9 KiB in 50 blocks of 120 B, make_shared<Session>, likely from "
            "new_session (app+0x1000)\n     400 B in 50 blocks of 8 B\n") in text
    assert leaks(path)["unrecorded"]["classes"] == classes(6000, 400)
    assert leaks(path, "--from=1ms")["lost_bytes"] == 0
    assert "6.2 KiB that is lost has no recorded stack" in reel("top", path, "--of=lost").stdout


def test_what_a_fork_inherited_is_not_its_loss(path):
    trace = Trace()
    child = trace.process(100).fork(1, 101)
    scan(child, MS, {LOST_ROOT: [Holder([allocate(child, "main;work"), unrecorded(9, 64)])]},
         WALKED | INHERITED)
    report = leaks(trace.write(path))
    assert (report["lost_bytes"], report["unrecorded"]["lost"]) == (64, [])
    assert reel_json("holders", path)["roots"][0]["bytes"] == 64


def test_a_census_reports_its_totals(path):
    trace = Trace(heap_method="census")
    app = trace.process(100, origin="attached")
    scan(app, MS, {variable("cache"): [Holder(unrecorded(100, 1024))],
                   LOST_ROOT: [Holder(unrecorded(4, 120), type=SESSION)]})
    report = leaks(trace.write(path))
    assert (report["bytes"], report["classes"], report["warnings"]) == \
        (102_880, classes(480, reachable=102_400), [])
    text = reel("leaks", path).stdout
    assert text.startswith("480 B in 4 blocks is lost; 100 KiB is held (")
    assert "4 blocks of 120 B, make_shared<Session>\n" in text and "'reel holders'" in text
    for command in ("top", "folded", "memory", "timeline", "report", "info", "holders"):
        result = reel(command, path)
        assert "allocation was" not in (result.stdout + result.stderr).lower(), command


@pytest.mark.parametrize("flag, words, uncertain", [
    (PARTIAL, "is partial", False), (AFTER_LOSS, "events were lost", True),
    (UNREADABLE, "could not be read", True), (DISTURBED, "in the middle of a call", True),
    (HIDDEN_POINTERS, "Go keeps pointers", True)])
def test_each_report_says_what_limits_a_scan(path, flag, words, uncertain):
    job(path, flags=flag, runtime="Go")
    for command in (["leaks"], ["holders"], ["top", "--of=lost"]):
        report = reel_json(*command, path)
        assert words in report["warnings"][0] and report["uncertain"] == uncertain
    assert leaks(path)["findings"][0]["uncertain"] == uncertain


def test_refusals_and_unscanned_processes_are_said(path):
    trace = Trace()
    apps = [trace.process(pid) for pid in (100, 101, 102)]
    blocks = [allocate(app, "main", size=10) for app in apps]
    for app in apps[:2]:
        refuse(app, MS, f"too large for {app.pid}")
    scan(apps[0], 2 * MS, {LOST_ROOT: [Holder(blocks[0])]})
    trace.write(path)
    assert leaks(path)["classes"] == classes(10, unscanned=20)
    for command in ("leaks", "holders"):
        refused, unscanned = reel_json(command, path)["warnings"]
        assert refused == "the scan of pid 101 app at 1.0 ms was refused: too large for 101"
        assert unscanned.startswith("there is no scan of pid 102 app")
    assert leaks(path, "--pid=100")["warnings"] == []


def test_lost_is_a_cost_of_every_report(path, tmp_path):
    job(path)
    assert reel("folded", path, "--of=lost").stdout == "main;parse;copy_value 500\nmain;parse 50\n"
    assert reel("top", path, "--of=lost").stdout.startswith("550 B in 10 blocks is lost (")
    assert "550 B in 10 blocks is lost" in reel("flame", path, "--of=lost").stdout
    assert reel_json("diff", path, path, "--of=lost")["after"] == 550
    points = reel_json("timeline", path, "--of=lost", "--step=4ms")["points"]
    assert [point["lost_bytes"] for point in points][:3] == [None, None, 550]
    [profile] = json.loads(reel("export", path, "--format=speedscope",
                                "--of=lost").stdout)["profiles"]
    assert sorted(profile["weights"]) == [50, 500]
    lost, leaked = (gzip.decompress(reel("export", path, "--format=pprof", f"--of={cost}",
                                         text=False).stdout) for cost in ("lost", "leaked"))
    assert b"inuse_space" in lost and lost != leaked
    page = reel("report", path).stdout
    assert "#/flames/lost" in page and "held by table -> make_table" in html.unescape(page)
    assert "77% of its blocks are lost" in page and "with copy_value" in page
