"""`reel flame`, `reel diff --flame` and `reel report`, in a real browser."""
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest

from support import mixed_trace
from support.harness import REEL, reel, reel_json
from support.mixed_trace import MARKUP
from support.written_trace import COUNTERS, CPU, HEAP, MS, Trace

SVG = "{http://www.w3.org/2000/svg}"
ESCAPE = "\ue00c"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return mixed_trace.server(tmp_path_factory.mktemp("server") / "t.reel")


@pytest.fixture
def draw(tmp_path):
    def write(command, *arguments):
        path = tmp_path / ("out.html" if command == "report" else "out.svg")
        reel(command, *arguments, "-o", path)
        return path
    return write


def boxes(path):
    """The fixed drawing: each frame's (x, y, width) by its title."""
    graph = ElementTree.parse(path).find(f"{SVG}g")
    return {frame.find(f"{SVG}title").text:
            tuple(float(frame.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width"))
            for frame in graph}


def test_the_fixed_drawing_is_to_scale(server, draw):
    assert boxes(draw("flame", server, "--of", "leaked")) == {
        "all: 400 KiB (100.0%)": (0, 0, 1167), "main: 400 KiB (100.0%)": (0, 20, 1167),
        "serve: 100 KiB (25.0%)": (0, 40, 291), "handle: 100 KiB (25.0%)": (0, 60, 291),
        "remember: 100 KiB (25.0%)": (0, 80, 291), "warm_up: 300 KiB (75.0%)": (292, 40, 875)}


def test_a_flame_graph_shows_without_scripts(browser, server, draw):
    browser.open(draw("flame", server), scripts=False)
    assert {"all", "server", "parse", "sys_read"} <= set(browser.labels())
    assert browser.texts("input") == []


@pytest.mark.parametrize("command", ["flame", "report"])
def test_zoom_and_search(browser, server, draw, command):
    options = ["--of", "leaked"] if command == "flame" else []
    browser.open(draw(command, server, *options), "#/flames/leaked")
    everything = ["all", "main", "serve", "handle", "remember", "warm_up"]
    assert browser.labels() == everything
    assert browser.point_at("remember") == ["remember", "100 KiB (25.0%), 100 KiB its own"]
    browser.zoom("handle")
    assert sorted(browser.labels()) == ["all", "handle", "main", "remember", "serve"]
    browser.find(".flame-controls button").click()
    assert browser.labels() == everything

    assert browser.search("WARM") == "Matched 300 KiB (75.0%)"
    assert (browser.colour_of("warm_up"), browser.colour_of("serve")[2:]) == ("match", "faded")
    assert browser.search("/^(serve|remember)$/") == "Matched 100 KiB (25.0%)"
    assert browser.search("tiny") == "Matched 3 B (0.0%)"
    assert browser.search("(") == "No match"
    assert browser.search("/(/") == "Not a regular expression"
    browser.zoom("serve")
    assert browser.search(ESCAPE) == ""
    assert browser.labels() == everything


def test_a_differential_graph_shows_what_grew_shrank_and_went(browser, tmp_path, draw):
    for name, sizes in {"before": {"same": 200, "grew": 100, "shrank": 200, "went": 200},
                        "after": {"same": 200, "grew": 200, "shrank": 160, "came": 200}}.items():
        trace = Trace()
        for address, (function, size) in enumerate(sizes.items(), 1):
            trace.process(100).alloc(1, address << 12, size, ["main", function])
        trace.write(tmp_path / name)
    picture = draw("diff", tmp_path / "before", tmp_path / "after", "--flame")
    assert boxes(picture)["went: from 200 B to 0 B"] == (934.4, 40, 232.6)
    for scripts in (False, True):
        browser.open(picture, scripts=scripts)
        assert [browser.colour_of(name) for name in ("same", "grew", "came", "shrank", "went")] \
            == list("zcdfh")
    assert browser.point_at("shrank") == ["shrank", "from 200 B to 160 B (-40 B)"]
    assert browser.search("main") == "Matched from 700 B to 760 B (+60 B)"


def test_the_tabs_of_a_report(browser, server, draw):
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
    browser.find("#site-filter").send_keys("server.c")
    assert browser.texts("summary code b") == ["remember"]

    browser.follow("Flame graphs")
    assert "sys_read" in browser.labels()
    browser.follow("Peak")
    assert browser.point_at("scratch")[1] == "1.0 MiB (74.5%), 1.0 MiB its own"
    browser.find("[data-cost=peak] button").click()
    assert browser.texts(".flame-controls output") == ["Matched 1.0 MiB (74.5%)"]

    browser.follow("Counters")
    assert browser.texts("h3")[0] == "user:parse 4 calls"
    assert browser.texts("td")[6:12] == ["page-faults", "12", "3", "3", "3", "3"]
    browser.follow("Recording")
    assert "status 0" in browser.texts("td")


def test_a_report_reads_without_scripts(browser, server, draw):
    browser.open(draw("report", server), scripts=False)
    assert len(browser.texts("section")) == 6
    assert "warm_up" in browser.texts("#leaks summary code b")
    assert "parse" in browser.texts("#flames td")


def test_light_and_dark(browser, server, draw):
    def is_dark():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return {"rgb(13, 17, 23)": True, "rgb(245, 246, 248)": False}[colour]

    for theme in ("light", "dark"):
        browser.open(draw("report", server), theme=theme)
        assert is_dark() == (theme == "dark")
        browser.find("#theme").click()
        assert is_dark() != (theme == "dark")


@pytest.mark.parametrize("command", ["flame", "diff", "report", "report --space slab"])
def test_names_stay_text(browser, tmp_path, draw, command):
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


def test_what_a_loss_touched_is_marked(browser, tmp_path, draw):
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


def test_a_hundred_thousand_stacks_keep_the_page_small(browser, tmp_path, draw):
    trace = Trace()
    app = trace.process(100)
    for number in range(100_000):
        stack = [f"f{level}_{digit}" for level, digit in enumerate(f"{number:05}")]
        app.alloc(number, (number + 1) << 12, 1024, stack)
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/flames/leaked")
    assert browser.evaluate("document.querySelectorAll('*').length") < 10_000
    assert browser.search("f4_7") == "Matched 9.8 MiB (10.0%)"
    for level in range(4):
        browser.zoom(f"f{level}_3")
    assert browser.point_at("f4_9")[1] == "1.0 KiB (0.0%), 1.0 KiB its own"
    assert "And 9,995 more sites" in browser.find("#leaks .site").get_attribute("textContent")

    picture = draw("flame", tmp_path / "t.reel")
    assert "<!---->" in picture.read_text()
    browser.open(picture)
    assert browser.search("f4_7") == "Matched 9.8 MiB (10.0%)"


@pytest.mark.parametrize("sources, tabs, warning", [
    (HEAP, ["Leaks", "Flame graphs"], "NO ALLOCATION WAS RECORDED"),
    (CPU, ["Flame graphs"], "there is no CPU sample"), (COUNTERS, ["Counters"], "ends early")])
def test_an_empty_cut_trace_says_so(browser, tmp_path, draw, sources, tabs, warning):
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
