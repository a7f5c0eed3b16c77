"""Scans in the HTML report."""
import html
import re

from support.harness import reel
from support.written_scans import LOST_ROOT, SESSION, Holder, allocate, scan, unrecorded, variable
from support.written_trace import MS, Trace


def tiles(page):
    return dict(re.findall(r'<a class="card" [^>]*><span>(\w+)</span><b>(.*?)</b>', page))


def test_a_census_has_its_totals_and_its_holders(tmp_path):
    trace = Trace(heap_method="census")
    scan(trace.process(100, origin="attached"), MS, {
        variable("cache"): [Holder(unrecorded(100, 1024))],
        LOST_ROOT: [Holder(unrecorded(4, 120), type=SESSION)]})
    path = trace.write(tmp_path / "t.reel")
    page = reel("report", path).stdout
    assert tiles(page) == {"Lost": "480 B", "Held": "100 KiB"}
    assert "at most 0" not in page and '<section id="flames">' not in page
    [text] = re.findall(r'<pre class="card padded">([^<]*)</pre>', page)
    assert html.unescape(text) == reel("holders", path).stdout


def test_after_an_attach_the_tiles_and_notes_agree_with_the_headline(tmp_path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    kept, dropped = allocate(app, "main;keep", 1, 50), allocate(app, "main;drop", 2, 100)
    scan(app, MS, {variable("last"): [Holder([kept, unrecorded(1, 50)])],
                   LOST_ROOT: [Holder([dropped, unrecorded(3, 100)])]})
    page = reel("report", trace.write(tmp_path / "t.reel")).stdout
    assert "<h2>500 B in 5 blocks is lost; 100 B is held</h2>" in page
    assert (tiles(page)["Lost"], tiles(page)["Held"]) == ("500 B", "100 B")
    assert "earlier blocks have no stacks" in page and "earlier blocks are unknown" not in page
