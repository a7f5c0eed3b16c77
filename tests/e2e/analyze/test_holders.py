"""`reel holders`, on written scans."""
import os
import time

import pytest

from support.harness import reel, reel_json, run
from support.mixed_trace import HOSTILE
from support.written_scans import (HOLDER, LOST_ROOT, OWN, PARTIAL, POSSIBLE, ROOT, SESSION, SHARER,
                                   SITE, TOTAL, UNSCANNED, Holder, allocate, framed, put_rows,
                                   refuse, row, scan, unrecorded, variable)
from support.written_trace import MS, SECOND, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def outline(holders):
    return [(holder["name"], holder["bytes"], *outline(holder["children"])) for holder in holders]


def roots(path, *options):
    return outline(reel_json("holders", path, *options)["roots"])


def test_the_report_has_the_tree_its_sharers_and_the_census(path):
    trace = Trace()
    app = trace.process(100)
    nodes = allocate(app, "main;register_session;_ZNSt8_Rb_treeIiE9_M_insertEv", 100, 48)
    sessions = Holder(allocate(app, "main;new_session", 100, 1024), type=SESSION)
    entries = Holder(allocate(app, "main;touch", 50, 32), held=POSSIBLE)
    sessions.sharers = [(entries, 50)]
    holder = Holder(nodes, [sessions], sharers=[(sessions, 100)])
    scan(app, MS, {variable("lru"): [entries], variable("_ZL10g_sessions"): [holder],
                   LOST_ROOT: [Holder(allocate(app, "main;connect", 2, 72), type="_ZTS4Peer")]})
    assert reel("holders", trace.write(path)).stdout == """\
g_sessions holds 105 KiB of 106 KiB in 252 live blocks; 144 B is lost \
(1.0 ms, pid 100 app, no events lost)

      size  holder
   105 KiB  g_sessions
   105 KiB    register_session  x100
   100 KiB      make_shared<Session> from new_session  x100
                  also held from lru -> touch (50 pointers)
   1.6 KiB  lru
   1.6 KiB    touch  x50
     144 B  (lost)
     144 B    Peer from connect  x2

      size      blocks  class
   105 KiB         200  reachable
   1.6 KiB          50  possible: held by a pointer into a block, which is normal
     144 B           2  lost

      size      blocks  C++ type
   100 KiB         100  make_shared<Session>
     144 B           2  Peer (all lost)

      size      blocks  block size
   100 KiB         100  over 512 B, up to 1.0 KiB
   4.7 KiB         100  over 32 B, up to 64 B
   1.6 KiB          50  over 16 B, up to 32 B
     144 B           2  over 64 B, up to 128 B (all lost)
"""
    report = reel_json("holders", path)
    assert [(kind["name"], kind["bytes"], kind["blocks"]) for kind in report["types"]] == \
        [("make_shared<Session>", 102_400, 100), ("Peer", 144, 2)]
    assert [(root["name"], root["blocks"], root["is_lost"]) for root in report["roots"]] == \
        [("g_sessions", 200, False), ("lru", 50, False), ("(lost)", 2, True)]
    assert report["roots"][0]["children"][0]["children"][0]["also_held_from"] == \
        [{"path": ["lru", "touch"], "pointers": 50}]
    assert (report["grew"], report["classes"]["possible"]) == (None, 1600)


def test_holders_fold_by_title(path):
    trace = Trace()
    app = trace.process(100)

    def of(stack, *children):
        return Holder(allocate(app, stack, size=10), list(children))
    leaves = [Holder(unrecorded(1, size)) for size in (100, 200, 300)]
    scan(app, MS, {variable("tree"): [
        of("main;insert;zmalloc", of("main;key", of("retry;insert", of("main;value")))),
        of("load;insert", Holder(unrecorded(2, 8), leaves))]})
    assert roots(trace.write(path)) == [
        ("tree", 666, ("insert", 666, ("blocks of 8 B", 616, ("blocks of 100 B to 300 B", 600)),
                       ("key", 10), ("value", 10)))]
    assert roots(path, "--wrapper=insert")[0][2][0] == "load"


def test_leaves_of_one_size_stay_apart_if_they_are_large(path):
    trace = Trace(heap_method="census")
    leaves = [Holder(unrecorded(*shape)) for shape in ((600, 1000), (100, 5000), (9, 24), (9, 40))]
    scan(trace.process(100, origin="attached"), MS, {LOST_ROOT: leaves})
    assert roots(trace.write(path))[0][2:] == (
        ("blocks of 1000 B", 600_000), ("blocks of 4.9 KiB", 500_000),
        ("blocks of 24 B to 40 B", 576))
    assert [loss["size"] for loss in reel_json("leaks", path)["unrecorded"]["lost"]] == \
        [1000, 5000, None]


def test_names_have_no_abi_tags(path):
    trace = Trace()
    scan(trace.process(100), MS,
         {variable("_Z5g_lruB5cxx11"): [Holder(unrecorded(1, 8), type="_ZTS4NodeB2v2")]})
    assert roots(trace.write(path)) == [("g_lru", 8, ("Node", 8))]


def test_each_kind_of_root_has_a_name(path):
    trace = Trace()
    kinds = {variable(""): "app+0x8220", (2, (), "io"): "thread-local data of thread io",
             (3, (), ""): "the program's own mappings", (4, (), "io"): "stack of thread io",
             (4, "main;serve", "app"): "stack of thread app, in serve",
             (5, (), "io"): "registers of thread io", (6, (), ""): "the data of an epoll set",
             (77, (), ""): "a root of an unknown kind"}
    scan(trace.process(100), MS, {root: [Holder(unrecorded(1, 8))] for root in kinds})
    assert [root[0] for root in roots(trace.write(path))] == list(kinds.values())


@pytest.mark.parametrize("build_id", ["c0ffee12", ""])
def test_a_debug_file_names_a_stripped_variable(path, tmp_path, build_id):
    binary = tmp_path / "app"
    run("cc", "-x", "c", "-", "-g", "-o", binary, f"-Wl,--build-id={build_id and '0x'}"
        f"{build_id or 'none'}", input="char *server[20], *named; int main(void) { return 0; }")
    addresses = {line.split()[-1]: line.split()[0]
                 for line in run("nm", binary).stdout.splitlines()}
    trace = Trace(host=os.uname().nodename, wall_clock_start=time.time_ns() + 60 * SECOND)
    module = dict(module=str(binary), build_id=build_id)
    address = int(addresses["server"], 16) + 64
    scan(trace.process(100), MS, {
        variable("", address=address, **module): [Holder(unrecorded(1, 16))],
        variable("named", address=int(addresses["named"], 16), **module):
            [Holder(unrecorded(1, 8))]})
    trace.write(path)
    assert roots(path, "--symbols=recorded")[0][0] == f"app+{address:#x}"
    report = reel_json("holders", path)
    assert ([root["name"] for root in report["roots"]], report["warnings"]) == \
        (["server", "named"], [])
    assert "for 0 of 0 frames\n" in reel("symbolize", path, "-o", tmp_path / "baked.reel").stderr
    binary.unlink()
    assert roots(tmp_path / "baked.reel")[0][0] == "server"
    reel("verify", tmp_path / "baked.reel")


def test_old_blocks_have_the_likely_origin_of_the_new_ones_beside_them(path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    mixed = [allocate(app, f"main;{name}", size=24) for name in ("one", "other")]
    scan(app, MS, {
        variable("sessions"): [Holder([allocate(app, "main;open", 2, 120), unrecorded(98, 120)],
                                      type=SESSION)],
        variable("idle"): [Holder(unrecorded(10, 120), type=SESSION)],
        variable("misc"): [Holder([*mixed, unrecorded(8, 24)])]})
    assert [root[2][0] for root in roots(trace.write(path))] == \
        ["make_shared<Session> from open"] * 2 + ["blocks of 24 B"]
    assert "from open  x100  (the likely origin of 98 unrecorded blocks)\n" in \
        reel("holders", path).stdout


def test_the_holder_that_grew_comes_first(path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    for second, count in ((1, 100), (2, 200), (3, 400)):
        sessions = Holder(unrecorded(count, 120), [Holder(unrecorded(count, 64))], type=SESSION)
        scan(app, second * SECOND, {
            variable("cache"): [Holder(unrecorded(1000, 1000))],
            variable("map"): [Holder(unrecorded(1, 8 * count), [sessions])]})
    lines = reel("holders", trace.write(path)).stdout.splitlines()
    assert lines[0].startswith("map grew by 56.2 KiB, to 75.0 KiB of 1.0 MiB in 1,801 live blocks")
    assert lines[3:5] == ["What grew from the scan at 1.0 s to that at 3.0 s:",
                          " +56.2 KiB  map -> a block of 3.1 KiB -> make_shared<Session>"]
    assert "  71.9 KiB   +53.9 KiB      make_shared<Session>  x400" in lines
    for options, change in (([], 57_600), (["--from=2s"], 38_400), (["--to=2s"], 19_200),
                            (["--from=3s"], None)):
        assert [root["change"] for root in reel_json("holders", path, *options)["roots"]] == \
            [change and 0, change]


def test_processes_of_one_program_add_up(path):
    trace = Trace()
    for pid, command in ((100, "app"), (101, "app"), (102, "cron")):
        scan(trace.process(pid, command), MS, {variable("table"): [Holder(unrecorded(1, pid))]})
    assert [root[:2] for root in roots(trace.write(path))] == [("table", 201), ("table", 102)]
    assert "102 B  table, of cron\n" in reel("holders", path).stdout
    assert [roots(path, option)[0][1] for option in ("--pid=101", "--command=cron")] == [101, 102]


def test_text_is_pruned_to_a_screen(path):
    trace = Trace()
    many = {variable(f"v{size}"): [Holder(unrecorded(1, size))] for size in range(1000, 1050)}
    scan(trace.process(100), MS, {**many, LOST_ROOT: [Holder(unrecorded(1, 1))]})
    text = reel("holders", trace.write(path)).stdout
    assert "v1040\n" in text and "v1039" not in text and "(lost)\n" in text
    assert "in 40 other roots; --top 102 shows all holders\n" in text
    assert "v1000\n" in reel("holders", path, "--top=102").stdout
    assert (len(roots(path)), len(roots(path, "--top=2"))) == (51, 2)


def test_a_partial_scan_says_why_it_has_no_holders(path):
    trace = Trace(sample_interval=4096)
    app = trace.process(100)
    scan(app, MS, {LOST_ROOT: [Holder(allocate(app, "main"))]}, PARTIAL,
         more=[row(TOTAL, UNSCANNED, (960, 15))])
    headline, warning = reel("holders", trace.write(path)).stdout.splitlines()[:2]
    assert headline.startswith("1.0 KiB in 16 recorded blocks; 64 B is lost (")
    assert "for holders, record from the start and without --sample" in warning


def test_without_a_scan_it_says_how_to_get_one(path):
    trace = Trace()
    app = trace.process(100)
    message = reel("holders", trace.write(path), status=2).stderr
    assert "--scan" in message and "--census" in message
    refuse(app, 1, "it would pause for 3 s")
    assert "it would pause for 3 s" in reel("holders", trace.write(path), status=2).stderr


def test_a_malformed_tree_does_no_harm(path):
    trace = Trace()
    app = trace.process(100)
    block = allocate(app, "main")
    most = 2**64 - 1
    rows = [row(OWN, 0, (1, 1)), row(SHARER, 0, (0, 1, 1)), row(ROOT, 1, (most, most))]
    for number in range(1, 3000):
        rows += [row(HOLDER, 0, (most, most, number), label=f"T{number}"),
                 row(OWN, 0, (most, 1)), row(SHARER, 0, (0, most, number + 1000)),
                 row(SITE, number % 3, (most, most), block.stack), row(TOTAL, 1, (most, most))]
    rows += [row(HOLDER, 0, (5, 5, parent), label="stray")
             for parent in (3001, 3003, 3002, 0, most)]
    put_rows(app, 1, framed(rows, most))
    [holder], depth = reel_json("holders", trace.write(path))["roots"], 1
    while holder["children"]:
        [holder], depth = holder["children"], depth + 1
    assert depth == 64
    assert "stray" not in reel("holders", path).stdout + reel("leaks", path).stdout


def test_names_stay_text(path):
    trace = Trace()
    app = trace.process(100)
    name = HOSTILE.replace(b"+", b"")
    scan(app, 1, {(4, (), name): [Holder(allocate(app, "main"), type=name)],
                  LOST_ROOT: [Holder(unrecorded(1, 8), type=name)]}, flags=0xff, runtime=name)
    scan(app, 1, {(4, (), name): [Holder(allocate(app, "main", 9), type=name)],
                  LOST_ROOT: [Holder(unrecorded(1, 8), type=name)]}, flags=0xfb, runtime=name)
    refuse(app, 2, name)
    trace.write(path)
    for command in ("holders", "leaks", "info", "report"):
        text = reel(command, path).stdout
        assert "onerror" in text and "\x1b" not in text and "\u202e" not in text
    assert "<img" not in text
