"""The report's Recording tab says what the trace lacks."""
import pytest

from support.harness import reel, reel_json
from support.mixed_trace import MARKUP
from support.symbols import build, frames_at, functions_of
from support.written_trace import CPU, HEAP, MS, SECOND, Frame, Trace


@pytest.fixture
def show(browser, tmp_path):
    """Opens the tab, and returns a function that gives a table's rows by their headings."""
    def open_tab(trace, *options, **looks):
        reel("report", trace, *options, "-o", tmp_path / "page.html")
        browser.open(tmp_path / "page.html", **looks)
        browser.follow("Recording")
        return lambda table: dict(browser.evaluate(
            "Array.from(document.querySelectorAll(arguments[0]),"
            " row => Array.from(row.cells, cell => cell.innerText))", f"#recording-{table} tr"))
    return open_tab


def six_seconds(**header):
    trace = Trace(**header)
    app = trace.process(100)
    app.alloc(1 * MS, 0x10, 10, "main;first")
    return trace, app


def test_a_whole_trace_lacks_nothing(show, tmp_path):
    table = show(six_seconds()[0].write(tmp_path / "t.reel", 6 * SECOND))
    state = table("completeness")
    assert [state[key] for key in ("File", "Gaps", "Events lost")] == ["whole", "none", "0"]
    assert table("gaps") == table("losses") == {}


def test_four_damaged_seconds_of_six(show, tmp_path):
    trace, app = six_seconds()
    trace.flush(1 * SECOND)
    intact = trace.write(tmp_path / "t.reel", finish=False).stat().st_size
    app.free(3 * SECOND, 0x10)
    trace.checkpoint(5 * SECOND)
    path = trace.write(tmp_path / "t.reel", 6 * SECOND)
    data = bytearray(path.read_bytes())
    data[intact] ^= 1
    path.write_bytes(data)

    table = show(path)
    state, damage = table("completeness"), reel_json("verify", path, status=3)["first_damage"]
    assert state["File"] == f"damaged in 1 place ({damage})"
    assert state["Gaps"] == "4.0 s of 6.0 s, in 1 gap"
    assert state["Events lost"] == "an unknown number in the gaps"
    assert table("gaps") == {"1.0 s to 5.0 s": reel_json("info", path)["gaps"][0]["reason"]}


def test_gaps_that_overlap_count_once_and_follow_the_window(show, tmp_path):
    trace, _ = six_seconds(sources=HEAP | CPU)
    trace.gap(2 * SECOND, 3 * SECOND, MARKUP, sources=HEAP | CPU)
    trace.gap(1 * SECOND, 4 * SECOND, "no probes yet")
    trace.loss(4 * SECOND, 5 * SECOND, 1200, label="the ring was full", sources=CPU)
    path = trace.write(tmp_path / "t.reel", 6 * SECOND, finish=False)

    table = show(path)
    state = table("completeness")
    assert (state["File"], state["Gaps"]) == ("cut short after 6.0 s", "3.0 s of 6.0 s, in 2 gaps")
    assert state["Events lost"] == "1,200, and an unknown number in the gaps and after the cut"
    assert table("gaps") == {"1.0 s to 4.0 s": "no probes yet heap", "2.0 s to 3.0 s": MARKUP}
    assert table("losses") == {"1,200 events": "the ring was full cpu"}

    state = show(path, "--from", "3.5s", "--to", "5.5s")("completeness")
    assert state["Gaps"] == "500 ms of 2.0 s, in 1 gap"
    assert state["Events lost"] == "1,200, and an unknown number in the gaps"


def test_missing_symbols_come_first_and_fit_a_phone(show, browser, tmp_path):
    program = build(tmp_path)
    starts = [function.start for function in functions_of(program) if function.name == "main"]
    frames = [*frames_at(program, [starts[0] + offset for offset in range(4)]),
              Frame("named", "/nowhere/libgone.so", 1, build_id="ab" * 20),
              Frame("", "/nowhere/libgone.so", 2, build_id="ab" * 20),
              *frames_at(build(tmp_path, name="rebuilt"), [1], build_id="cd" * 20, name="f")]
    trace = Trace(command="reel-record -- /usr/sbin/a-server --with-a-long-option")
    trace.process(100, "/usr/sbin/a-server --with-a-long-option").alloc(1, 0x10, 10, frames)
    trace.gap(1, 2, "the target had started before its probes were set")

    table = show(trace.write(tmp_path / "t.reel"), width=420)
    assert table("completeness")["Symbols missing"] == \
        "lines in 2 of 3 modules; the name of 1 frame"
    gone, rebuilt, found = table("symbols").items()
    assert gone[0] == "libgone.so\n2 frames, 1 without a name"
    assert gone[1].startswith("only the names in the trace\nFor lines, give --debug-dir")
    assert "another build" in rebuilt[1]
    assert found == ("app\n4 frames", f"lines from {program}")

    assert browser.evaluate("Array.from(document.querySelectorAll('#recording .card'))"
                            ".every(card => card.scrollWidth == card.clientWidth)")
    assert browser.evaluate("Math.min(...Array.from(document.querySelectorAll("
                            "'#recording td.left'), cell => cell.clientWidth))") >= 140
