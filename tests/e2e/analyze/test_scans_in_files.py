"""Scans in `reel info`, `reel cut` and `reel memory`."""
import pytest

from support.harness import reel, reel_json
from support.reports import leaks
from support.written_scans import (DISTURBED, FREE_CHUNKS, LOST_ROOT, OWN_MAPPINGS, SESSION, SPACE,
                                   WALKED, Holder, allocate, refuse, row, scan, unrecorded,
                                   variable)
from support.written_trace import MS, SECOND, Trace

MIB = 1 << 20


@pytest.fixture
def path(tmp_path):
    trace = Trace()
    app, other = trace.process(100), trace.process(101, "other")
    blocks, block = allocate(app, "main;parse", 4, 100), allocate(other, "main")
    for second in (1, 3):
        scan(app, second * SECOND, {(4, "main", "pool/1"): [Holder(blocks[second:], type=SESSION)],
                                    LOST_ROOT: [Holder(blocks[:second])]},
             written=(second + 1) * SECOND, pause=second * MS)
    refuse(other, 5 * SECOND, "cannot read /secret/folder/mem")
    scan(other, 6 * SECOND, {LOST_ROOT: [Holder(block)]}, DISTURBED, at_exit=True)
    return trace.write(tmp_path / "t.reel")


def cut(path, *options):
    reel("cut", path, *options, "-o", path.with_name("cut.reel"))
    return path.with_name("cut.reel")


def test_info_lists_scans_and_refusals(path):
    scans = reel_json("info", path)["scans"]
    assert scans[1] == dict(pid=100, time_ns=3 * SECOND, at_exit=False, pause_ns=3 * MS, bytes=400,
                            blocks=4, lost_blocks=3, flags=["walked"], refusal=None)
    assert (scans[2]["refusal"], scans[2]["blocks"]) == ("cannot read /secret/folder/mem", None)
    assert reel("info", path).stdout.endswith(
        "\nScans\n"
        "  100      at 1.0 s: 400 B in 4 blocks, paused for 1.0 ms (walked)\n"
        "  100      at 3.0 s: 400 B in 4 blocks, paused for 3.0 ms (walked)\n"
        "  101      at 5.0 s: refused: cannot read /secret/folder/mem\n"
        "  101      at 6.0 s, its exit: 64 B in 1 block, paused for 0 ns (disturbed)\n")


@pytest.mark.parametrize("option, moments, lost", [
    ("--pid=100", [1, 3], 300), ("--from=1500ms", [3, 5, 6], 364), ("--to=3500ms", [1, 3], 300),
    ("--to=2500ms", [1], 100), ("--from=3500ms", [5, 6], 64)])
def test_a_cut_keeps_the_scans_of_its_window_whole(path, option, moments, lost):
    for listed in (reel_json("info", path, option), reel_json("info", cut(path, option))):
        assert [scan["time_ns"] // SECOND for scan in listed["scans"]] == moments
    assert leaks(cut(path, option))["classes"]["lost"] == lost


def test_verdicts_and_holders_survive_redaction(path):
    shared = cut(path, "--redact")
    assert leaks(shared)["classes"] == leaks(path)["classes"]
    assert reel_json("holders", shared)["roots"] == reel_json("holders", path)["roots"]
    assert reel_json("info", shared)["scans"][2]["refusal"] == "cannot read mem"


@pytest.mark.parametrize("census", [False, True])
def test_a_walk_explains_the_memory_from_before_an_attach(tmp_path, census):
    trace = Trace(heap_method="census" if census else "inject")
    app = trace.process(100, origin="attached")
    regions = [("break", 16 * MIB, 100 * MIB, 100 * MIB),
               ("anonymous", 256 * MIB, 40 * MIB, 30 * MIB), ("file", 0, 0, 2 * MIB)]
    app.reading(1, *regions)
    if not census:
        app.alloc(2, 17 * MIB, 16, "main")
        app.free(2, 17 * MIB)
        app.reading(SECOND, *regions)
    before = reel_json("memory", trace.write(tmp_path / "t.reel"))
    scan(app, SECOND, {variable("cache"): [Holder(unrecorded(1 << 17, 640))]}, WALKED,
         more=[row(SPACE, FREE_CHUNKS, (50 * MIB, 9, 39 * MIB)),
               row(SPACE, OWN_MAPPINGS, (8 * MIB,))])
    after = reel_json("memory", trace.write(tmp_path / "t.reel"))
    assert before["parts"]["unknown"]["bytes"] == 130 * MIB
    assert {name: part["bytes"] / MIB for name, part in after["parts"].items()} == dict(
        heap_live=80, heap_overhead=40, stacks=0, anonymous=8, file=2, shared=0, unknown=2)
    assert after["rss_bytes"] == 132 * MIB
    assert not any(part["change"] for part in after["parts"].values())
    assert not any("grew" in warning for warning in after["warnings"])
    assert reel("memory", tmp_path / "t.reel").stdout.startswith(
        "RSS is 132 MiB" if census else "RSS stayed at 132 MiB")


def test_a_census_has_no_change(tmp_path):
    trace = Trace(heap_method="census")
    for pid in (100, 101):
        app = trace.process(pid, origin="attached")
        app.reading(pid * MS, ("break", 16 * MIB, 8 * MIB, MIB))
        app.reading(pid * MS + 1, ("break", 16 * MIB, 8 * MIB, 4 * MIB))
        scan(app, pid * MS + 2, {variable("cache"): [Holder(unrecorded(3, MIB))]})
    path = trace.write(tmp_path / "t.reel")
    report = reel_json("memory", path)
    assert (report["rss_bytes"], report["rss_change"], report["change_from_ns"]) == \
        (8 * MIB, None, None)
    assert {part["change"] for part in report["parts"].values()} == {None}
    text = reel("memory", path).stdout
    assert "  resident\n   6.0 MiB  live heap\n" in text and "against" not in text


def test_scans_at_both_ends_tell_turnover_from_growth(tmp_path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    app.reading(1, ("break", 16 * MIB, 100 * MIB, 60 * MIB))
    scan(app, MS, {variable("lru"): [Holder(unrecorded(60_000, 1024))]})
    for index in range(50):
        app.alloc(SECOND, (16 + index) * MIB, MIB, "main")
    app.reading(2 * SECOND, ("break", 16 * MIB, 100 * MIB, 70 * MIB))
    scan(app, 2 * SECOND, {variable("lru"): [Holder(unrecorded(60_000 - 40 * 1024, 1024))]})
    parts = reel_json("memory", trace.write(tmp_path / "t.reel"))["parts"]
    assert parts["heap_live"]["change"] == 10 * MIB
    assert abs(parts["unknown"]["change"]) < MIB


def test_memory_says_that_a_scan_was_refused(tmp_path):
    trace = Trace(heap_method="census")
    app = trace.process(100, origin="attached")
    app.reading(1, ("break", 16 * MIB, 100 * MIB, 100 * MIB))
    refuse(app, 2, "too large")
    report = reel_json("memory", trace.write(tmp_path / "t.reel"))
    assert report["parts"]["unknown"]["bytes"] == 100 * MIB
    assert any(warning.endswith("was refused: too large") for warning in report["warnings"])
