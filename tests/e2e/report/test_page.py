"""The report as a whole: its tabs, its address, its looks, and what it does with odd traces."""
import os
import pty
import re
import subprocess

import pytest

from support import mixed_trace, pages
from support.harness import REEL, reel, reel_json
from support.mixed_trace import MARKUP
from support.pages import draw
from support.written_trace import COUNTERS, CPU, ENTRY, EXIT, HEAP, MS, Trace


def test_the_tabs_of_a_report(browser, server):
    browser.open(draw("report", server))
    rate = reel_json("leaks", server)["growing_bytes_per_second"] / 1024
    assert rate == pytest.approx(100, rel=0.03)
    assert browser.texts("h2") == [f"Memory grew by {rate:.0f} KiB/s, in 1 place"]
    assert browser.texts(".figures b") == \
        ["1.0 s", "400 KiB", "1.3 MiB", "1.4 MiB", "202", "100", "100 KiB"]

    browser.follow("Timeline")
    assert browser.texts("figcaption b") == ["live heap", "RSS", "allocated", "allocations", "CPU",
                                             "page-faults"]
    assert browser.texts(".times span")[:7] == [*(f"{n / 5} s" for n in range(6)), "0.0 s"]
    browser.actions().move_to_element_with_offset(browser.find("#timeline .plot"), 3, 0).perform()
    assert browser.texts("figcaption span")[:2] == ["1.3 MiB at 0.500 s", "2.2 MiB at 0.500 s"]

    browser.follow("Leaks")
    assert browser.texts("summary code b") == ["remember", "warm_up", "tiny_child"]
    assert browser.texts(".tag")[:2] == [f"growing {rate:.0f} KiB/s", "stable"]
    assert browser.texts(".site li")[:2] == ["remember cache.h:41 (inlined)", "handle server.c:88"]

    browser.follow("Flame graphs")
    browser.follow("CPU")
    assert "sys_read" in browser.labels()
    browser.follow("Peak")
    assert browser.point_at("scratch")[1] == "1.0 MiB (74.5%), 1.0 MiB its own"

    browser.follow("Counters")
    assert browser.texts("h3")[0] == "user:parse 4 calls"
    assert browser.texts("td")[6:12] == ["page-faults", "12", "3", "3", "3", "3"]
    browser.follow("Recording")
    assert "status 0" in browser.texts("td")


def test_a_report_reads_without_scripts(browser, server):
    browser.open(draw("report", server), scripts=False)
    assert len(browser.texts("section")) == 7
    assert "warm_up" in browser.texts("#leaks summary code b")
    assert "parse" in browser.texts("#flames td")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_theme_follows_the_system_until_one_is_chosen(browser, server, theme):
    def is_dark():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return {"rgb(13, 17, 23)": True, "rgb(245, 246, 248)": False}[colour]

    browser.open(draw("report", server), theme=theme)
    assert is_dark() == (theme == "dark")
    browser.find("#theme").click()
    assert is_dark() != (theme == "dark")
    browser.open(draw("report", server), theme=theme)
    is_remembered = is_dark() != (theme == "dark")
    browser.evaluate("localStorage.clear()")
    assert is_remembered


def test_the_address_holds_the_view_and_back_undoes_each_step(browser, shop):
    def seen():
        return [browser.texts(selector) for selector in ("h2", "#scope output", ".flame text")] + [
            browser.evaluate("Array.from(document.querySelectorAll('input, select'))"
                             ".filter(e => e.checkVisibility()).map(e => e.value)")]

    page = draw("report", shop)
    browser.open(page, "#/flames/cpu")
    views = []
    for step in (lambda: pages.drag(browser, 0.205, 0.795),
                 lambda: browser.find("#process").send_keys("1"),
                 lambda: browser.find("#filter").send_keys("handle"),
                 lambda: pages.shown(browser, "button", "Upside down").click(),
                 lambda: browser.zoom("free_list"),
                 lambda: browser.search("main"),
                 lambda: browser.follow("Leaks")):
        views.append((pages.address(browser), seen()))
        step()
        assert seen() != views[-1][1]
    for view in reversed(views):
        pages.back(browser)
        assert (pages.address(browser), seen()) == view
    assert views[-1][0].startswith("#/flames/cpu?range=2-8&pid=100&filter=handle&inverted=1&zoom=")
    browser.open(page, views[-1][0])
    assert seen() == views[-1][1]


def test_a_malformed_address_shows_what_it_can(browser, shop):
    browser.open(draw("report", shop), "#/flames/none?range=9-x&zoom=%&function=1e9&pid=a&open=.")
    assert pages.total(browser) == reel_json("leaks", shop)["bytes"]


def test_an_unknown_process_is_named_and_can_be_undone(browser, server):
    browser.open(draw("report", server), "#/summary?pid=1")
    chooser = browser.find("#process")
    assert chooser.find_element("css selector", ":checked").text == "1 is not in this report"
    assert browser.texts(".command") == []
    chooser.send_keys("A")
    assert pages.address(browser) == "#/summary"


def test_a_redacted_page_has_a_placeholder_for_the_trace(browser, server):
    browser.open(draw("report", server, "--redact"), "#/leaks")
    assert browser.texts(".command code") == ["reel leaks TRACE"]


@pytest.mark.parametrize("width", [420, 640])
def test_every_tab_fits_a_narrow_screen(browser, shop, width):
    browser.open(draw("report", shop), width=width)
    for tab in ("summary", "timeline", "leaks", "holders", "memory", "recording", "flames/cpu"):
        pages.go(browser, f"#/{tab}?range=2-8&filter=a")
        assert browser.evaluate(
            "Array.from(document.querySelectorAll('html, .card'))"
            ".filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)") == []
    assert browser.find("#flames td:last-child").rect["width"] > 150
    label, plot = (browser.find(f"#scope .plot{part}").rect for part in (" span", ""))
    assert label["y"] + label["height"] <= plot["y"] + 1
    assert set(browser.evaluate("Array.from(document.querySelectorAll('#flames .command span'), "
                                "e => e.getClientRects().length)")) == {1}


def test_a_trace_of_the_cpu_alone_has_a_summary_of_that(browser, tmp_path):
    trace = Trace(sources=CPU)
    app = trace.process(100)
    for step in range(1, 11):
        app.rss(step * 10 * MS, 1 << 20)
        app.sample(step * 10 * MS, "main;hot" if step > 2 else "main;warm")
    browser.open(draw("report", trace.write(tmp_path / "t.reel")))
    assert browser.texts("h2") == ["100 ms of CPU time in 10 samples"]
    assert browser.texts("figcaption b") == ["CPU"]
    assert pages.functions(browser) == {"hot": ("80.0 ms",) * 2, "warm": ("20.0 ms",) * 2}


def test_a_trace_of_counters_alone_has_a_summary_of_those(browser, tmp_path):
    trace = Trace(sources=COUNTERS, counters=["wall-time", "page-faults"])
    app = trace.process(100)
    for time in (0, 10 * MS):
        app.counters(time, ENTRY, [time, 7], "user:parse")
        app.counters(time + MS, EXIT, [time + MS, 10], "user:parse")
    browser.open(draw("report", trace.write(tmp_path / "t.reel")))
    assert browser.texts("h2") == ["2 calls of user:parse"]
    assert pages.tiles(browser) == {"Calls": "2", "wall-time": "2.0 ms", "page-faults": "6"}


@pytest.mark.parametrize("command", ["flame", "diff", "report", "report --space slab"])
def test_names_stay_text(browser, tmp_path, command):
    trace = mixed_trace.hostile(tmp_path / "<img src=x>.reel")
    command, *options = [*command.split(), *([trace, "--flame"] if command == "diff" else [])]
    path = draw(command, trace, *options)
    assert not set(path.read_text()) & set("\x1b\u202e")
    for scripts in (False, True) if command != "report" else (True,):
        browser.open(path, "#/flames", scripts=scripts)
        assert any(label.startswith(f"={MARKUP}<!--\\x1b[2J\\xe2\\x80\\xae")
                   for label in browser.labels())
    assert MARKUP in "".join(browser.point_at("=</script>"))
    assert browser.search("</script><img").startswith("Matched")
    assert browser.evaluate("[window.broken, document.querySelectorAll('img, script').length]") \
        == [None, 2]
    assert any(MARKUP in warning for warning in browser.texts(".loud"))
    if command == "report":
        pages.go(browser, "#/leaks?filter=<img")
        assert "<img" in browser.texts(".site li")[0]
        assert not set(browser.find("main").text) & set("\x1b\u202e")
        assert browser.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_the_losses_of_two_sources_are_counted_once(tmp_path):
    trace = Trace(sources=HEAP | CPU)
    trace.process(100).alloc(1 * MS, 0x10, 50, "main")
    trace.loss(2 * MS, 3 * MS, 7)
    trace.loss(2 * MS, 3 * MS, 5, sources=CPU)
    result = reel("report", trace.write(tmp_path / "t.reel", 5 * MS), "-o", tmp_path / "t.html")
    assert re.findall(r"(\d+) events were lost", result.stderr) == ["12"]


def test_what_a_loss_touched_is_marked(browser, tmp_path):
    trace = Trace()
    trace.process(100).alloc(1 * MS, 0x10, 50, "main;before_loss")
    trace.loss(2 * MS, 3 * MS, 7)
    trace.process(100).alloc(4 * MS, 0x20, 50, "main;after_loss")
    browser.open(draw("report", trace.write(tmp_path / "t.reel", 5 * MS)))
    assert "7 events were lost" in browser.texts(".loud")[0]
    assert (len(browser.texts(".tag.uncertain")), len(browser.texts(".unseen"))) == (1, 1)
    browser.follow("Flame graphs")
    assert ["uncertain" in browser.point_at(name)[1] for name in ("main", "before", "after")] == \
        [True, True, False]


def test_a_hundred_thousand_stacks_keep_the_page_small(browser, tmp_path):
    trace = Trace()
    app = trace.process(100)
    for number in range(100_000):
        stack = [f"f{level}_{digit}" for level, digit in enumerate(f"{number:05}")]
        app.alloc(number, (number + 1) << 12, 1024, stack)
    page = draw("report", trace.write(tmp_path / "t.reel"))
    assert page.stat().st_size < 500_000
    browser.open(page, "#/flames/leaked")
    assert browser.evaluate("document.querySelectorAll('*').length") < 10_000
    assert browser.search("f4_7") == "Matched 9.8 MiB (10.0%)"
    for level in range(4):
        browser.zoom(f"f{level}_3")
    assert browser.point_at("f4_9")[1] == "1.0 KiB (0.0%), 1.0 KiB its own"
    browser.follow("Leaks")
    assert browser.texts(".site .more") == ["And 9,997 more sites"]

    picture = draw("flame", tmp_path / "t.reel")
    assert "<!---->" in picture.read_text()
    browser.open(picture)
    assert browser.search("f4_7") == "Matched 9.8 MiB (10.0%)"


@pytest.mark.parametrize("sources, tabs, warning", [
    (HEAP, ["Leaks", "Flame graphs"], "NO ALLOCATION WAS RECORDED"),
    (CPU, ["Flame graphs"], "there is no CPU sample"), (COUNTERS, ["Counters"], "ends early")])
def test_an_empty_cut_trace_says_so(browser, tmp_path, sources, tabs, warning):
    trace = Trace(sources=sources).write(tmp_path / "t.reel", 1 * MS, finish=False)
    browser.open(draw("report", trace))
    assert browser.texts("nav a") == ["Summary", "Timeline", *tabs, "Recording"]
    assert warning in "".join(browser.texts(".loud"))
    browser.follow(tabs[-1])
    if sources != COUNTERS:
        browser.open(draw("flame", trace))
        assert warning in "".join(browser.texts(".loud")) and browser.labels() == []


@pytest.mark.parametrize("command", ["flame", "report", "diff FILE --flame",
                                     "export --format pprof"])
def test_a_terminal_is_refused_and_a_pipe_is_read(server, command):
    words = command.replace("FILE", str(server)).split()
    controller, terminal = pty.openpty()
    refused = subprocess.run([REEL, *words, server], stdout=terminal, stderr=subprocess.PIPE,
                             text=True, timeout=60)
    os.close(controller)
    os.close(terminal)
    assert refused.returncode == 2 and "not for a terminal: add -o" in refused.stderr
    piped = reel(*words, "-", input=server.read_bytes(), text=False).stdout
    with server.open() as file:
        assert reel(*words, "-", stdin=file, text=False).stdout == piped != b""
