"""Flame graphs: `reel flame`, `reel diff --flame`, and the report's tab."""
import re
from xml.etree import ElementTree

import pytest

from support import pages
from support.harness import reel, reel_json
from support.pages import DOWN, ENTER, ESCAPE, RIGHT, SHIFT, draw
from support.written_trace import CPU, MS, OFF_CPU, SECOND, Frame, Trace

SVG = "{http://www.w3.org/2000/svg}"


def boxes(path):
    """The fixed drawing: each frame's (x, y, width) by its title."""
    graph = ElementTree.parse(path).find(f"{SVG}g")
    return {frame.find(f"{SVG}title").text:
            tuple(float(frame.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width"))
            for frame in graph}


def test_the_fixed_drawing_is_to_scale(server):
    assert boxes(draw("flame", server, "--of", "leaked")) == {
        "all: 400 KiB (100.0%)": (0, 0, 1167), "main: 400 KiB (100.0%)": (0, 20, 1167),
        "serve: 100 KiB (25.0%)": (0, 40, 291), "handle: 100 KiB (25.0%)": (0, 60, 291),
        "remember: 100 KiB (25.0%)": (0, 80, 291), "warm_up: 300 KiB (75.0%)": (292, 40, 875)}


def test_a_flame_graph_shows_without_scripts(browser, server):
    browser.open(draw("flame", server), scripts=False)
    assert {"all", "server", "parse", "sys_read"} <= set(browser.labels())
    assert browser.texts("input") == []


@pytest.mark.parametrize("command", ["flame", "report"])
def test_zoom_and_search(browser, server, command):
    options = ["--of", "leaked"] if command == "flame" else []
    browser.open(draw(command, server, *options), "#/flames/leaked")
    everything = ["all", "main", "serve", "handle", "remember", "warm_up"]
    assert browser.labels() == everything
    assert browser.point_at("remember") == ["remember", "100 KiB (25.0%), 100 KiB its own"] + \
        ["at cache.h:41"] * (command == "report")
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


def test_a_differential_graph_shows_what_grew_shrank_and_went(browser, tmp_path):
    for name, sizes in {"before": {"same": 200, "grew": 100, "shrank": 200, "went": 200},
                        "after": {"same": 200, "grew": 200, "shrank": 160, "came": 200}}.items():
        trace = Trace()
        for address, (function, size) in enumerate(sizes.items(), 1):
            trace.process(100).alloc(1, address << 12, size, ["main", function])
        trace.write(tmp_path / name, SECOND if name == "before" else 1050 * MS)
    picture = draw("diff", tmp_path / "before", tmp_path / "after", "--flame")
    assert boxes(picture)["went: from 200 B to 0 B"] == (934.4, 40, 232.6)
    for scripts in (False, True):
        browser.open(picture, scripts=scripts)
        assert browser.evaluate("document.querySelector('title').textContent") == \
            "leaked: from 700 B in 1.0 s to 760 B in 1.1 s"
        lines = browser.evaluate("Array.from(document.querySelectorAll('.lengths'), "
                                 "e => e.getAttribute('d')).join('')")
        [(before, after)] = [pair for pair in re.findall(r" 41h([\d.]+)M[\d.]+ 58h([\d.]+)", lines)
                             if 0 < float(pair[1]) < float(pair[0])]
        assert float(after) / float(before) == pytest.approx(160 / 200, abs=0.001)
        assert [browser.colour_of(name) for name in ("same", "grew", "came", "shrank", "went")] \
            == list("zcdfh")
    assert browser.point_at("shrank") == ["shrank", "from 200 B to 160 B (-40 B)"]
    assert browser.search("main") == "Matched from 700 B to 760 B (+60 B)"


def test_a_change_is_coloured_by_its_size_and_not_by_its_share_of_the_frame(browser, tmp_path):
    for name, sizes in {"before": {"large": 6000}, "after": {"large": 9000, "new": 600}}.items():
        trace = Trace()
        for address, (function, size) in enumerate(sizes.items(), 1):
            trace.process(100).alloc(1, address << 16, size, function)
        trace.write(tmp_path / name)
    for scripts in (False, True):
        browser.open(draw("diff", tmp_path / "before", tmp_path / "after", "--flame"),
                     scripts=scripts)
        assert [browser.colour_of(name) for name in ("large", "new")] == ["d", "b"]


def test_a_change_within_the_noise_is_grey_and_says_so(browser, tmp_path):
    for name, counts in {"before": {"wobbled": 50, "grew": 10},
                         "after": {"wobbled": 58, "grew": 90}}.items():
        trace = Trace(sources=CPU)
        for function, count in counts.items():
            for _ in range(count):
                trace.process(100).sample(1, function)
        trace.write(tmp_path / name, SECOND)
    text = reel("diff", tmp_path / "before", tmp_path / "after").stdout
    assert re.findall(r"(wobbled|grew).*within the noise", text) == ["wobbled"]
    picture = draw("diff", tmp_path / "before", tmp_path / "after", "--flame")
    assert "wobbled: from 500 ms to 580 ms, within the noise" in boxes(picture)
    for scripts in (False, True):
        browser.open(picture, scripts=scripts)
        assert [browser.colour_of(name) for name in ("wobbled", "grew")] == ["z", "d"]
    assert browser.point_at("wobbled")[1] == "from 500 ms to 580 ms (+80.0 ms), within the noise"


def test_a_narrow_frame_keeps_the_end_of_a_templates_name(browser, tmp_path):
    name = ("void std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
            "::_M_construct<char const*>(char const*, char const*)")
    trace = Trace()
    trace.process(100).alloc(1, 0x100, 15, [Frame(name)])
    trace.process(100).alloc(1, 0x200, 15, [Frame("std::vector<std::nullptr_t>::clear()")])
    trace.process(100).alloc(1, 0x300, 70, "wide")
    picture = draw("flame", trace.write(tmp_path / "t.reel"))
    for scripts in (False, True):
        browser.open(picture, scripts=scripts)
        assert browser.labels() == ["all", "clear", "_M_construct<...>", "wide"]


def test_cpu_time_and_waits_lead_to_their_lines(browser, tmp_path):
    def work(line):
        return Frame("work", address=line, lines=(("work", "/src/job.c", line),))

    trace = Trace(sources=CPU | OFF_CPU)
    app = trace.process(100)
    app.wait(0, 300 * MS, ["main", work(7), Frame("pthread_mutex_lock", "/lib/libc.so.6")])
    app.wait(300 * MS, 400 * MS, ["main", work(9), Frame("usleep", "/lib/libc.so.6")])
    app.sample(500 * MS, ["main", work(20)], 10 * MS)
    app.sample(600 * MS, ["main", work(21)], 40 * MS)
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/flames/off-cpu")
    assert browser.texts(".lines") == \
        ["job.c:7 in pthread_mutex_lock (75%), job.c:9 in usleep (25%)"]
    assert list(pages.functions(browser)) == ["work"]
    pages.go(browser, "#/flames/off-cpu?range=0.1-0.2")
    assert browser.texts("h2") == ["100 ms off the CPU: 100 ms blocked, 0 ns in the run queue"]
    assert browser.texts(".lines") == ["job.c:7 in pthread_mutex_lock"]
    for view in ("cpu", "cpu?inverted=1"):
        pages.go(browser, f"#/flames/{view}")
        assert browser.texts(".lines") == ["job.c:21 (80%), job.c:20 (20%)"]
        assert browser.point_at("work")[2] == "at job.c:21 (80%), job.c:20 (20%)"


@pytest.mark.parametrize("command", ["flame", "report"])
def test_upside_down_merges_the_innermost_frames(browser, shop, command):
    browser.open(draw(command, shop, "--of", "cpu"), "#/flames/cpu")
    assert browser.labels().count("free") == 2
    pages.shown(browser, "button", "Upside down").click()
    assert browser.labels()[5:12] == ["free", "handle", "main", "shop", "send", "main", "mailer"]
    assert browser.point_at("free") == ["free", "850 ms (71.4%)"]
    assert browser.search("send") == "Matched 100 ms (8.4%)"
    pages.press(browser, ENTER)
    assert browser.texts(".tip text") == ["send", "100 ms (8.4%)"]


def test_steps_go_from_match_to_match_and_zoom_to_a_narrow_one(browser, tmp_path):
    trace = Trace()
    for address, (stack, size) in enumerate(
            [("main;a;find_me", 10), ("main;b;other", 900_000), ("main;c;find_me_too", 100_000)]):
        trace.process(100).alloc(1, address << 24, size, stack)
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/flames")
    browser.search("find")

    def step(held=None):
        pages.press(browser, ENTER, held)
        return browser.texts(".position")[0], browser.texts(".tip text")[0]

    assert step() == ("1 of 2", "find_me_too") and "other" in browser.labels()
    assert step() == ("2 of 2", "find_me") and "find_me" in browser.labels()
    assert step() == ("1 of 2", "find_me_too") and "find_me_too" in browser.labels()
    assert step(SHIFT) == ("2 of 2", "find_me")


def test_a_long_name_shows_whole(browser, tmp_path):
    name = "".join(f"part{number}_" for number in range(200))
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 10, ["main", name])
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/flames")
    assert "".join(browser.point_at("part0")[:-1]) == name
    tip, canvas = (browser.find(selector).rect for selector in (".tip rect", "#flame-canvas"))
    assert tip["y"] + tip["height"] <= canvas["y"] + canvas["height"] + 1
    browser.zoom("part0")
    assert browser.texts("#zoomed") == [name]


@pytest.mark.parametrize("command", ["flame", "report"])
def test_the_keyboard_walks_the_graph(browser, server, command):
    browser.open(draw(command, server, "--of", "leaked"), "#/flames/leaked")
    pages.tab_to(browser, "#flame-canvas, #graph")
    pages.press(browser, DOWN * 2)
    assert browser.texts(".tip text")[0] == "warm_up"
    pages.press(browser, pages.LEFT + DOWN + RIGHT + ENTER)
    assert sorted(browser.labels()) == ["all", "handle", "main", "remember", "serve"]


def test_a_row_of_the_table_selects_just_its_function(browser, shop):
    browser.open(draw("report", shop), "#/flames/cpu")
    assert pages.functions(browser)["free"] == ("850 ms", "850 ms")
    assert browser.search("free") == "Matched 1.1 s (92.4%)"
    pages.click_link(browser, "free")
    assert browser.texts(".flame-controls output") == ["Matched 850 ms (71.4%)"]
    assert browser.colour_of("free_list") != "match"


def test_library_frames_are_folded_until_asked_for(browser, shop):
    browser.open(draw("report", shop), "#/flames/leaked")
    assert sum("push_back" in label for label in browser.labels()) == 2
    assert not any("allocate" in label for label in browser.labels())
    assert pages.functions(browser)["open_session"] == ("200 KiB", "200 KiB")
    assert "Show them for the figures of reel top" in browser.texts(".note")[0]
    assert browser.search("allocator") == "No match, without the folded frames"
    browser.find("#library").click()
    assert browser.texts(".flame-controls output") == ["Matched 250 KiB (89.3%)"]
    assert sum("allocate" in label for label in browser.labels()) == 2
    first = reel_json("top", shop, "--of", "leaked")["functions"][0]
    assert first["self"] == 250 * 1024
    assert pages.functions(browser)[first["function"]] == ("250 KiB", "250 KiB")
    assert browser.texts(".note") == []


def test_so_are_pythons_own_modules_but_not_the_programs(browser, tmp_path):
    def python(name, path):
        return Frame(name, path, address=1, kind=7, lines=((name, path, 1),))

    trace = Trace()
    main = python("main", "/srv/app.py")
    trace.process(100).alloc(1, 0x10, 100, [
        main, python("dumps", "/usr/lib/python3.11/json/__init__.py"),
        Frame("encode", "/usr/lib/python3.11/lib-dynload/_json.so")])
    trace.process(100).alloc(1, 0x100, 50, [main, Frame("crunch", "/srv/fast.so")])
    browser.open(draw("report", trace.write(tmp_path / "t.reel")), "#/flames")
    assert [label.split()[0] for label in browser.labels()] == ["all", "main", "crunch", "dumps"]
    assert list(pages.functions(browser).values()) == [("100 B", "150 B"), ("50 B", "50 B")]


def test_the_page_says_why_a_plain_top_differs(browser, server):
    browser.open(draw("report", server), "#/flames/leaked?library=shown")
    assert "unless it is given --symbols lines" in browser.texts(".note")[0]
    assert "--symbols lines" in browser.texts(".command")[0]
