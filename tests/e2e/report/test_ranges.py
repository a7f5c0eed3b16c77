"""Ranges, processes and threads: the page's figures against those of the command that it shows."""
import random
import re
import shlex

import pytest

from support import pages
from support.harness import ROOT, reel
from support.needs import IS_THOROUGH
from support.pages import ESCAPE, HOME, PAGE_DOWN, RIGHT, SHIFT, draw
from support.written_trace import CPU, HEAP, KMEM, MS, OFF_CPU, SECOND, Trace

OF_MEMORY = ["leaked", "peak", "allocated", "allocations", "temporary"]
OF_TIME = ["cpu", "off-cpu", "wall"]
KINDS = {"heap": ("alloc", "free"), "mmap": ("map", "unmap"), "slab": ("slab_alloc", "slab_free")}


def churn(path, space="heap", **header):
    """Three seconds of chance. Many events lie right on the lines of the page's grid."""
    chance = random.Random(1)
    trace = Trace(sources=HEAP | KMEM | CPU | OFF_CPU, **header)
    threads = [trace.process(pid) for pid in (100, 200, 300)]
    sleeper = threads[0].thread(101, "sleeper")
    allocating, freeing = KINDS[space]
    live = [[] for _ in threads]
    asleep_since = 0
    for tick in range(600):
        time = tick * 5 * MS + chance.choice([0, 0, 1, chance.randrange(5 * MS)])
        for _ in range(4):
            index = chance.randrange(len(threads))
            thread, blocks = threads[index], live[index]
            stack = ["main", *chance.choices(["parse", "copy", "known_leak", "grow"], k=2)]
            size = chance.choice([16, 100, 5000, 70_000]) * (4096 if space == "mmap" else 1)
            if blocks and chance.random() < 0.45:
                address, size = blocks.pop(chance.choice([-1, chance.randrange(len(blocks))]))
                part = (size >> chance.randrange(2)) * (space == "mmap")
                thread.free(time, address, part, kind=freeing)
            else:
                blocks.append((len(trace.lines) << 32, size))
                thread.alloc(time, *blocks[-1], stack, kind=allocating)
        if tick in (120, 330):
            threads[0].alloc(time, tick, 4096, "main;printf;_IO_file_doallocate")
        if tick == 250:
            threads[1], live[1] = threads[1].exec(time, "other"), []
        if tick == 400:
            threads.pop().exit(time)
        chance.choice(threads).sample(time, stack, chance.randrange(MS, 9 * MS))
        threads[0].wait(max(time - 30_000, 0), time, "main;poll", "runnable", weight=MS)
        if chance.random() < 0.03:
            sleeper.wait(asleep_since, time, ["start", chance.choice(["nap", "lock"])])
            asleep_since = time
    sleeper.waiting(asleep_since, "start;forever", written=time)
    return trace.write(path, 3 * SECOND + 7 * MS)


def assert_equal_to_its_command(browser, fragment, **options):
    pages.go(browser, fragment + "&library=shown")
    [line] = browser.texts(".command")
    assert line.startswith("The same as reel top ")
    answer = pages.run_command(browser, **options)
    assert pages.total(browser) == answer["total"], line
    text = reel(*shlex.split(line)[4:], **options).stdout
    value = r" *(\d[\d.,]*(?: [a-zA-Z]+)?) +[\d.]+%"
    rows = {name: (own, total) for own, total, name in
            re.findall(rf"^{value}{value}  (\S+(?: \S+)*)", text, re.MULTILINE)}
    table = pages.functions(browser)
    assert rows == {name: table.get(name) for name in rows} and (rows or not answer["total"]), line
    if answer["of"] in ("peak", "allocated", "cpu"):
        assert text.startswith(browser.texts("h2")[0].split(" (")[0]) or not answer["total"], line


@pytest.mark.parametrize("header, space, costs", [
    ({}, "heap", OF_MEMORY + OF_TIME), ({"sample_interval": 6000}, "heap", OF_MEMORY),
    ({}, "mmap", ["leaked", "peak"]), ({}, "slab", ["leaked", "peak"])])
def test_a_range_has_the_figures_of_from_and_to(browser, tmp_path, header, space, costs):
    (tmp_path / "known.txt").write_text("leak:known_leak\n")
    browser.open(draw("report", churn(tmp_path / "t.reel", space, **header), "--space", space,
                      "--suppressions", tmp_path / "known.txt"))
    for cost in costs:
        for span in ["", "0.52-1.9", "1.6-9"] + ["0-0.7", "1.24-1.26"] * IS_THOROUGH:
            assert_equal_to_its_command(browser, f"#/flames/{cost}?range={span}", cwd=tmp_path)


def test_so_do_a_process_and_a_thread_within_the_reports_own_selection(browser, tmp_path):
    browser.open(draw("report", churn(tmp_path / "t.reel"), "--from", "333ms", "--to", "2.5s",
                      "--pid", "100,200", "--ignore", "copy"))
    for view in ("leaked?pid=200", "leaked?range=0-1", "peak?range=1-9", "cpu?range=1-2",
                 "temporary?range=1-2&pid=100", "wall?range=0.5-2&tid=101", "off-cpu?pid=100"):
        assert_equal_to_its_command(browser, f"#/flames/{view}")


def test_a_processs_peak_lies_within_the_bounds_that_the_page_gives(browser, tmp_path):
    browser.open(draw("report", churn(tmp_path / "t.reel")))
    for view in ("pid=100", "pid=200&range=1-2", "pid=300", "pid=300&range=0.3-0.9"):
        pages.go(browser, f"#/flames/peak?{view}")
        ceiling = re.search(r"reached ([\d.]+) (.)iB", "".join(browser.texts(".caveat")))
        most = (float(ceiling[1]) + 0.5) * 1024 ** " KM".index(ceiling[2]) if ceiling else 0
        least = pages.total(browser)
        assert 0 < least <= pages.run_command(browser)["total"] <= max(least, most)


def test_so_does_a_cut_trace_with_blocks_from_before_it(browser, tmp_path):
    reel("cut", churn(tmp_path / "whole.reel"), "--from", "1.1s", "-o", tmp_path / "t.reel")
    browser.open(draw("report", tmp_path / "t.reel"))
    for view in ("leaked?range=0-2", "leaked?range=1.5-2", "peak?range=0-1.2",
                 "allocated?range=0-2"):
        assert_equal_to_its_command(browser, f"#/flames/{view}")


def test_so_does_a_recording_that_lacks_a_part(browser, tmp_path):
    trace = Trace()
    app = trace.process(100)

    def so_far(time):
        trace.flush(time)
        return trace.write(tmp_path / "part", time, finish=False).read_bytes()

    app.alloc(1 * SECOND, 0x10, 100, "kept")
    app.alloc(1 * SECOND, 0x100, 2000, "freed_unseen")
    first = so_far(2 * SECOND)
    app.free(3 * SECOND, 0x100)
    app.alloc(3 * SECOND, 0x1000, 30_000, "born_unseen")
    lacking = so_far(4 * SECOND)
    app.alloc(1 * SECOND, 0x10, 100, "kept", live=True)
    app.alloc(3 * SECOND, 0x1000, 30_000, "born_unseen", live=True)
    trace.checkpoint(4 * SECOND)
    app.alloc(5 * SECOND, 0x100, 4, "late")
    whole = trace.write(tmp_path / "whole", 6 * SECOND).read_bytes()
    (tmp_path / "t.reel").write_bytes(first + whole[len(lacking):])
    browser.open(draw("report", tmp_path / "t.reel"))
    totals = []
    for view in ("leaked?range=0-1.5", "leaked?range=0.5-4.5", "leaked?range=2-6",
                 "peak?range=0-5"):
        assert_equal_to_its_command(browser, f"#/flames/{view}")
        totals.append(pages.total(browser))
    assert totals == [2100, 30_100, 30_004, 30_104]


def test_so_does_a_real_recording(browser, tmp_path):
    reel("report", ROOT / "samples" / "leak.reel", "-o", tmp_path / "page.html")
    browser.open(tmp_path / "page.html", "#/leaks")
    whole = pages.total(browser)
    pages.drag(browser, 0.3, 0.6)
    assert 0 < pages.total(browser) == pages.run_command(browser)["bytes"] < whole


def test_a_drag_over_a_spike_leads_to_its_code(browser, shop):
    browser.open(draw("report", shop))
    assert browser.texts("h3")[:2] == \
        ["Where to look first", "Live at the peak of 8.2 MiB, at 6.0 s"]
    assert pages.findings(browser)[3] == ("8.0 MiB", "export_orders")
    pages.drag(browser, 0.615, 0.595, "[data-cost=cpu]")
    assert pages.address(browser) == "#/summary?range=5.9-6.2&lead=cpu"
    assert browser.texts("h3")[0] == "CPU by function"
    assert browser.texts("#largest") == ["5.9 s to 6.2 s: the largest part is from compress"]
    assert pages.total(browser) == pages.run_command(browser)["total"]
    pages.drag(browser, 0.615, 0.595)
    assert pages.address(browser) == "#/summary?range=5.9-6.2&lead=peak"
    assert browser.texts("#largest code") == ["export_orders app+0x1000"]
    assert pages.findings(browser)[::3] == [
        ("8.0 MiB", "export_orders"), ("6.0 KiB", "open_session")]
    table = pages.functions(browser)
    assert (table["compress"][0], table["lock_orders"][0], table["sleep_until_due"][0]) == \
        ("90.0 ms", "90.0 ms", "150 ms")
    pages.click_link(browser, "Peak")
    assert browser.texts(".command code")[0].endswith("--of peak --from 5.9s --to 6.2s")
    pages.shown(browser, "button", "Clear").click()
    assert pages.address(browser) == "#/flames/peak"


def test_a_click_takes_a_whole_spike_and_elsewhere_one_step(browser, tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(0, 0x10, 1000, "main;keep")
    app.alloc(0, 0x1000, 4096, "main;printf;_IO_file_doallocate")
    app.alloc(2050 * MS, 1 << 32, 1 << 20, "main;spike")
    app.free(2750 * MS, 1 << 32)
    (tmp_path / "known.txt").write_text("leak:printf\n")
    browser.open(draw("report", trace.write(tmp_path / "t.reel", 10 * SECOND),
                      "--suppressions", tmp_path / "known.txt"))
    pages.drag(browser, 0.755, 0.755)
    assert pages.address(browser) == "#/summary?range=7.5-7.6&lead=peak"
    pages.drag(browser, 0.255, 0.255)
    assert pages.address(browser) == "#/summary?range=1.9-2.8&lead=peak"
    assert browser.texts(".tag")[:2] == ["freed later", "suppressed"]
    pages.go(browser, "#/leaks?range=2-2.5")
    assert browser.texts("h2") == ["1.0 MiB in 1 block was still live at 2.5 s"]
    assert pages.run_command(browser, cwd=tmp_path)["bytes"] == 1 << 20
    assert browser.texts("#scope figcaption b") == ["live bytes"]


def test_a_process_and_a_filter_have_their_own_peak_or_bounds_for_it(browser, tmp_path):
    trace = Trace()
    large, slow, quick = (trace.process(pid) for pid in (100, 200, 300))
    slow.alloc(1050 * MS, 0x10, 500, "main;linger")
    slow.free(2050 * MS, 0x10)
    quick.alloc(3 * SECOND, 0x10, 20, "main;keep")
    quick.alloc(5010 * MS, 0x100, 300, "main;flash")
    quick.free(5020 * MS, 0x100)
    large.alloc(5030 * MS, 0x10, 9000, "main;fill")
    browser.open(draw("report", trace.write(tmp_path / "t.reel", 10 * SECOND)))
    for view in ("peak?pid=200", "peak?pid=200&range=1.5-9", "peak?pid=300&range=0-4"):
        assert_equal_to_its_command(browser, f"#/flames/{view}")
    pages.go(browser, "#/summary?filter=linger")
    assert (pages.tiles(browser)["Peak"], pages.findings(browser)) == \
        ("500 B", [("500 B", "linger")])
    assert browser.texts("#matches") == ["1 site: 500 B, 5.1% of allocated; none of leaked"]
    pages.go(browser, "#/flames/peak?pid=300")
    assert browser.texts("h2")[0].startswith("At least 20 B in 1 block was live")
    assert browser.texts(".caveat")[0].endswith("may have reached 320 B.")
    assert pages.run_command(browser)["total"] == 320


def test_the_keyboard_chooses_a_range_in_one_step(browser, shop):
    browser.open(draw("report", shop), "#/leaks")
    pages.tab_to(browser, ".plot")
    pages.press(browser, HOME + PAGE_DOWN * 2)
    assert browser.texts("figcaption span")[0].endswith(" at 2.0 s")
    pages.press(browser, RIGHT * 3, SHIFT)
    assert pages.address(browser) == "#/leaks?range=2-2.3"
    assert pages.findings(browser) == [("6.0 KiB", "open_session"), ("1.5 KiB", "audit")]
    pages.back(browser)
    assert pages.address(browser) == "#/leaks"
    pages.press(browser, RIGHT, SHIFT)
    pages.press(browser, ESCAPE)
    assert pages.address(browser) == "#/leaks"


def test_the_choosers_list_processes_and_their_threads(browser, shop):
    browser.open(draw("report", shop), "#/flames/cpu")
    assert pages.cells(browser, "select", "option") == [
        ["All processes", "100 shop", "200 mailer"],
        ["All threads", "100 shop", "101 exporter", "200 mailer"]]
    browser.find("#process").send_keys("1")
    assert pages.cells(browser, "#thread", "option") == \
        [["All threads", "100 shop", "101 exporter"]]
    browser.find("#thread").send_keys("101")
    assert browser.labels() == ["all", "exporter", "start", "export_orders", "compress"]
    browser.follow("Summary")
    assert browser.texts("h2") == ["90.0 ms of CPU time in 1 sample"]


def test_what_the_page_cannot_tell_it_says(browser, shop):
    browser.open(draw("report", shop), "#/summary?range=2-8")
    assert not {"Growing", "Lost"} & set(pages.tiles(browser))
    assert browser.texts(".caveat") == ["What is growing or lost is not known for a range."]
    for view, words in {"flames/growing?pid=200": "judged over all processes",
                        "leaks?tid=101": "not told apart by thread",
                        "holders?range=2-8": "not only of 2.0 s to 8.0 s"}.items():
        pages.go(browser, f"#/{view}")
        assert words in browser.texts(".caveat")[0]
        assert "The same" not in "".join(browser.texts(".command"))
    pages.go(browser, "#/flames/growing?range=2-8")
    assert "takes a verdict on that range" in browser.texts("h2")[0] and browser.labels() == []
    assert pages.run_command(browser)["total"] == 60 * 2560
    for view, commands in {"range=2-8": 0, "pid=200": 0, "range=2-10": 1}.items():
        pages.go(browser, f"#/flames/lost?{view}")
        assert len(browser.texts(".command")) == commands
    assert pages.run_command(browser)["total"] == 80 * 512
    for view in ("growing?", "lost?", "lost?pid=100"):
        assert_equal_to_its_command(browser, f"#/flames/{view}")
