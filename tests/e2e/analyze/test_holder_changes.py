"""How `reel holders` matches the holders of two scans."""
import pytest

from support.harness import reel, reel_json
from support.written_scans import (LOST_ROOT, PARTIAL, SESSION, Holder, allocate, scan, unrecorded,
                                   variable)
from support.written_trace import SECOND, Trace


@pytest.fixture
def app():
    return Trace().process(100, origin="attached")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def changes(app, path):
    def outline(holders):
        return [(each["name"], each["change"], *outline(each["children"])) for each in holders]
    return outline(reel_json("holders", app.trace.write(path))["roots"])


def test_a_tree_that_folds_anew_keeps_its_earlier_bytes(app, path):
    scan(app, SECOND, {variable("cache"): [Holder(unrecorded(1, 800), [
        Holder(unrecorded(100, 40), [Holder(unrecorded(100, 88), type=SESSION)])])]})
    table, nodes, entries = (allocate(app, "main;put", count, size, SECOND + 1)
                             for count, size in ((1, 3200), (50, 32), (50, 88)))
    scan(app, 2 * SECOND, {variable("cache"): [Holder(table, [
        Holder([nodes, unrecorded(100, 40)],
               [Holder([entries, unrecorded(100, 88)], type=SESSION)])])]})
    assert changes(app, path) == \
        [("cache", 8400, ("put", 8400, ("make_shared<Session> from put", 4400)))]


def test_a_loss_that_is_old_has_no_share_in_a_new_one(app, path):
    once = [Holder(unrecorded(2, 5000)), Holder(unrecorded(2, 9000))]
    scan(app, SECOND, {LOST_ROOT: [Holder(unrecorded(1000, 1000)), *once]})
    dropped = allocate(app, "main;drop", 10, 990, SECOND + 1)
    scan(app, 2 * SECOND, {LOST_ROOT: [Holder([dropped, unrecorded(1000, 1000)]), *once]})
    assert changes(app, path) == \
        [("(lost)", 9900, ("drop", 9900), ("blocks of 8.8 KiB", 0), ("blocks of 4.9 KiB", 0))]


def test_contents_follow_a_table_that_grows_into_another_size(app, path):
    small, large = Holder(unrecorded(6, 4000)), Holder(unrecorded(5, 12_000))
    small.children = [Holder(unrecorded(100, 500))]
    scan(app, SECOND, {variable("lists"): [small, large]})
    small, large = Holder(unrecorded(5, 4000)), Holder(unrecorded(6, 12_000))
    large.children = [Holder(unrecorded(300, 500))]
    scan(app, 2 * SECOND, {variable("lists"): [small, large]})
    assert changes(app, path) == [
        ("lists", 108_000, ("blocks of 11.7 KiB", 112_000, ("blocks of 500 B", 100_000)),
         ("blocks of 3.9 KiB", -4000))]


def test_holders_that_cannot_be_matched_have_no_change(app, path):
    scan(app, SECOND, {variable("tables"): [Holder(unrecorded(1, size)) for size in (1000, 2000)]})
    tables = [Holder(allocate(app, f"main;{name}", 1, size, SECOND + 1))
              for name, size in (("one", 8000), ("other", 4000))]
    scan(app, 2 * SECOND, {variable("tables"): [*tables, Holder(unrecorded(1, 8), type="_ZTS1T")],
                           variable("fresh"): [Holder(unrecorded(1, 16))]})
    assert changes(app, path) == [("tables", 9008, ("one", None), ("other", None), ("T", 8)),
                                  ("fresh", 16, ("a block of 16 B", 16))]
    assert "   7.8 KiB                one\n" in reel("holders", path).stdout


def test_a_partial_scan_does_not_deny_growth(app, path):
    for second in (1, 2):
        scan(app, second * SECOND, {}, PARTIAL)
    text = reel("holders", app.trace.write(path)).stdout
    assert "No holder grew" not in text and "sees only the growth of what is lost.\n" in text
    report = reel_json("holders", path)
    assert (report["grew"], report["change"]) == (None, None)
