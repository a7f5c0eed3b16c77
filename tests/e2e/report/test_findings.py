"""The report's findings, their filter, the tree of holders and the parts of the RSS."""
import re

import pytest

from support import pages
from support.harness import reel, reel_json
from support.pages import CONTROL, ENTER, draw
from support.written_scans import LOST_ROOT, SESSION, Holder, allocate, scan, unrecorded, variable
from support.written_trace import MS, SECOND, Frame, Trace

MIB = 1 << 20


def test_a_finding_has_its_chart_its_class_and_its_holders(browser, shop):
    browser.open(draw("report", shop), "#/leaks")
    assert pages.findings(browser) == [
        ("200 KiB", "open_session"), ("50.0 KiB", "audit"), ("30.0 KiB", "load_templates")]
    levels = browser.find(".site [data-values]").get_attribute("data-values").split("|")
    assert (levels[0], levels[24], levels[-1]) == ("2.0 KiB", "50.0 KiB", "200 KiB")
    assert browser.texts(".classes span") == ["200 KiB reachable"]
    assert browser.texts(".holders li") == \
        ["200 KiB sessions -> make_shared<Session> from open_session"]
    pages.tab_to(browser, ".site summary", "2")
    pages.press(browser, ENTER)
    assert browser.texts(".classes span") == ["200 KiB reachable", "50.0 KiB lost"]
    pages.back(browser)
    assert len(browser.texts(".site[open]")) == 1


def test_a_stack_folds_its_library_frames(browser, shop):
    browser.open(draw("report", shop), "#/leaks")
    own = ["open_session session.cpp:12", "handle app+0x1000", "main app+0x1000"]
    assert browser.texts(".stacks li")[1:] == own
    pages.shown(browser, "button", "2 library frames").click()
    assert [text.split("<")[0] for text in browser.texts(".stacks li")[1:]] == \
        ["std::allocator", "std::vector", *own]


def test_a_link_to_another_tab_takes_the_focus_along(browser, shop):
    browser.open(draw("report", shop), "#/leaks")
    pages.click_link(browser, "In the flame graph")
    assert browser.driver.switch_to.active_element.text == "Flame graphs"


def test_a_finding_is_copied_as_text(browser, shop):
    browser.open(draw("report", shop), "#/leaks?range=2-3")
    pages.shown(browser, "button", "Copy as text").click()
    field = browser.evaluate("document.body.appendChild(document.createElement('textarea'))")
    field.click()
    pages.press(browser, "v", CONTROL)
    lines = field.get_property("value").splitlines()
    assert re.fullmatch(r"open_session  session.cpp:12  growing 20.. KiB/s overall", lines[0])
    assert lines[1] == "  20.0 KiB in 10 blocks, from 1 site"
    assert "    std::vector<char>::push_back(char) app+0x2100" in lines
    assert lines[-2].endswith("on example; 2.0 s to 3.0 s")
    assert lines[-1] == f"reel leaks {shop} --from 2s --to 3s"


def test_the_filter_finds_functions_types_files_modules_and_processes(browser, shop):
    browser.open(draw("report", shop), "#/leaks")
    for query, titles, matches in [
            ("PUSH_BACK", ["open_session", "audit"], "2 sites: 250 KiB, 89.3% of leaked"),
            ("make_shared<Session>", ["open_session"], "1 site: 200 KiB, 71.4% of leaked"),
            ("src/auth/", ["open_session"], "1 site: 200 KiB, 71.4% of leaked"),
            ("sessions", ["open_session"], "1 site: 200 KiB, 71.4% of leaked"),
            ("libauth", ["open_session"], "1 site: 200 KiB, 71.4% of leaked"),
            ("mailer", ["load_templates"], "1 site: 30.0 KiB, 10.7% of leaked"),
            ("/^(audit|load)/", ["audit", "load_templates"], "2 sites: 80.0 KiB, 28.6% of leaked"),
            ("nothing", [], "No match"), ("/(/", [], "Not a regular expression")]:
        pages.go(browser, f"#/leaks?filter={query}")
        assert [title for _, title in pages.findings(browser)] == titles
        assert browser.texts("#matches") == [matches]


def test_the_filter_reaches_every_site_and_the_list_every_finding(browser, tmp_path):
    trace = Trace()
    for number in range(300):
        trace.process(100).alloc(1, number << 12, 1000 - number,
                                 [f"caller{number}x", Frame(f"f{number}", address=number)])
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/leaks")
    pages.shown(browser, "button", "And 202 KiB in 250 more places").click()
    assert pages.findings(browser)[-1] == ("901 B", "f99")
    browser.find("#filter").send_keys("caller299x")
    assert pages.findings(browser) == [("701 B", "f299")]


@pytest.mark.parametrize("scripts", [True, False])
def test_the_holders_are_a_tree_that_opens(browser, tmp_path, scripts):
    trace = Trace()
    app = trace.process(100)
    table, rows = allocate(app, "make_table", 1, 1024), allocate(app, "add_row", 100, 1024)
    small, lost = allocate(app, "add_name", 2, 10), allocate(app, "drop", 4, 120)
    scan(app, MS, {variable("table"): [Holder(table, [Holder(rows)])],
                   variable("names"): [Holder(small)], LOST_ROOT: [Holder(lost, type=SESSION)]})
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/holders", scripts=scripts)
    tree = [["table", "101 KiB"], ["make_table", "101 KiB"], ["add_row", "100 KiB"],
            ["(lost)", "480 B"], ["make_shared<Session> from drop", "480 B"], ["names", "20 B"]]
    assert pages.cells(browser, ".holder", "code, b") == tree
    pages.shown(browser, "summary.holder", "names").send_keys(ENTER)
    pages.shown(browser, "summary.holder", "table").click()
    assert pages.cells(browser, ".holder", "code, b") == [tree[0], *tree[3:], ["add_name", "20 B"]]
    assert browser.texts("#holders .classes span") == ["101 KiB reachable", "480 B lost"]
    assert ["480 B", "4", "4", "make_shared<Session>"] in pages.cells(browser, "#holders tr", "td")


def test_the_classes_tell_the_two_parts_of_what_is_lost(browser, tmp_path):
    trace = Trace()
    app = trace.process(100)
    head, tail = allocate(app, "drop", 1, 100), allocate(app, "drop", 2, 100)
    scan(app, MS, {LOST_ROOT: [Holder(head, [Holder(tail)])]})
    browser.open(draw("report", trace.write(tmp_path / "t.reel")))
    for tab in ("holders", "leaks"):
        pages.go(browser, f"#/{tab}")
        assert sorted(browser.texts(".classes span")) == \
            ["100 B lost directly", "200 B lost indirectly"]


def test_what_a_shutdown_freed_is_set_apart_from_the_leaks(browser, tmp_path):
    trace = Trace()
    app = trace.process(100)
    for step in range(1, 101):
        app.alloc(step * 100 * MS, step << 16, 10 * 1024, "main;cache")
    for step in range(1, 101):
        app.free(10_010 * MS, step << 16)
    app.exit(10_020 * MS)
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/leaks")
    assert (pages.total(browser), browser.texts(".tag")[1]) == (0, "freed at shutdown")
    [size] = re.findall(r"(\d+ KiB) at the shutdown", reel("leaks", tmp_path / "t.reel").stdout)
    assert browser.texts(".note")[0].startswith(f"{size} of this grew until a shutdown freed it")


def test_a_census_has_its_totals_and_its_holders(browser, tmp_path):
    trace = Trace(heap_method="census")
    scan(trace.process(100, origin="attached"), MS, {
        variable("cache"): [Holder(unrecorded(100, 1024))],
        LOST_ROOT: [Holder(unrecorded(4, 120), type=SESSION)]})
    path = trace.write(tmp_path / "t.reel")
    browser.open(draw("report", path))
    assert pages.tiles(browser) == {"Lost": "480 B", "Held": "100 KiB"}
    assert browser.texts("figure") == [] and "Flame graphs" not in browser.texts("nav a")
    pages.click_link(browser, "Held")
    assert reel("holders", path).stdout.startswith(browser.texts("h2")[0] + " (")


def test_after_an_attach_the_tiles_and_notes_agree_with_the_headline(browser, tmp_path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    kept, dropped = allocate(app, "main;keep", 1, 50), allocate(app, "main;drop", 2, 100)
    scan(app, MS, {variable("last"): [Holder([kept, unrecorded(1, 50)])],
                   LOST_ROOT: [Holder([dropped, unrecorded(3, 100)])]})
    page = draw("report", trace.write(tmp_path / "t.reel"))
    browser.open(page)
    assert browser.texts("h2") == ["500 B in 5 blocks is lost; 100 B is held"]
    assert (pages.tiles(browser)["Lost"], pages.tiles(browser)["Held"]) == ("500 B", "100 B")
    assert "earlier blocks have no stacks" in page.read_text()
    assert "earlier blocks are unknown" not in page.read_text()


def test_the_rss_has_its_parts_and_its_chart_says_that_it_is_a_sum(browser, tmp_path):
    trace = Trace()
    processes = [trace.process(pid) for pid in (100, 200)]
    for app in processes:
        app.alloc(SECOND, 1 << 32, 6 * MIB, "main;fill")
        app.rss(SECOND, 18 * MIB, 8 * MIB)
        app.reading(SECOND, ("break", 1 << 32, 8 * MIB, 8 * MIB), ("file", 0, 0, 10 * MIB, 5 * MIB))
    trace.loss(SECOND, SECOND, 7)
    path = trace.write(tmp_path / "t.reel")
    memory = reel_json("memory", path)
    assert memory["rss_bytes"] == 26 * MIB
    browser.open(draw("report", path))
    assert browser.texts("figcaption div")[1] == \
        "sum of RSS (shared pages count in each process) at most 36.0 MiB"
    pages.click_link(browser, "See its parts")
    assert "7 events were lost" in browser.texts(".loud")[0]
    parts = [part["bytes"] for part in memory["parts"].values() if part["bytes"]]
    assert [row[1] for row in pages.cells(browser, "#memory .card:first-of-type tr", "td")] == \
        [f"{size / MIB:.1f} MiB" for size in (*parts, sum(parts))]


def test_the_compiled_forms_of_a_function_are_one_finding_in_any_cost(browser, tmp_path):
    trace = Trace()
    node = trace.process(1, "node")
    for number in 1, 2, 3:
        form = Frame("JS:*load app.js:3", "[anonymous]", number << 16, kind=0)
        node.alloc(number * MS, number << 12, 1024, [form])
    node.free(4 * MS, 1 << 12)
    node.free(5 * MS, 2 << 12)
    browser.open(draw("report", trace.write(tmp_path / "a.reel", SECOND)), "#/leaks/allocated")
    assert pages.findings(browser) == [("3.0 KiB", "JS:load app.js:3")]
