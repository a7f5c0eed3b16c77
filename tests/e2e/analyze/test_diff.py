"""`reel diff` on written traces of two builds."""
from support.harness import reel, reel_json
from support.reports import functions
from support.written_trace import CPU, MS, Frame, Trace


def leaking(path, pid, build, sizes):
    trace = Trace()
    app = trace.process(pid, f"app-{build}")
    for index, (name, size) in enumerate(sizes.items()):
        stack = [Frame(frame, f"/opt/{build}/app", 0x1000 * build) for frame in ("main", name)]
        app.alloc(1, 0x10 + index, size, stack)
    if build == 2:
        trace.loss(2, 3, 1)
    return trace.write(path)


def test_builds_compare_by_function_names(tmp_path):
    before = leaking(tmp_path / "a.reel", 100, 1, {"same.isra.0": 50, "grew": 100, "fixed": 700})
    after = leaking(tmp_path / "b.reel", 200, 2, {"same": 50, "grew": 1100, "new": 20})
    report = reel_json("diff", before, after)
    assert (report["before"], report["after"], report["change"]) == (850, 1170, 320)
    assert [(row["function"], row["change"], row["total"]["change"])
            for row in report["functions"]] == \
        [("grew", 1000, 1000), ("fixed", -700, -700), ("new", 20, 20), ("main", 0, 320),
         ("same", 0, 0)]
    assert [functions(row) for row in report["stacks"][:2]] == [["grew", "main"], ["fixed", "main"]]
    assert report["uncertain"] and report["warnings"][0].startswith("after: 1 event was lost")
    assert (report["complete"], report["lost"]) == (True, 1)
    unfinished = Trace().write(tmp_path / "c.reel", finish=False)
    assert not reel_json("diff", unfinished, after)["complete"]
    text = reel("diff", before, after).stdout
    assert text.startswith("leaked: +320 B (+37.6%), uncertain\n")
    assert "2. -700 B, from 700 B to 0 B" in text and "same" not in text
    assert reel_json("diff", before, after, "--pid", "100,200")["change"] == 320
    assert reel("diff", before, before).stdout.startswith("leaked: no change")


def test_cpu_compares_across_command_names_but_not_across_events(tmp_path):
    paths = []
    for index, event in enumerate(("cpu-clock", "task-clock", "cycles")):
        trace = Trace(sources=CPU, cpu_event=event)
        trace.process(100, f"app-{index}").sample(1, "main;work", (index + 1) * MS)
        paths.append(trace.write(tmp_path / f"{index}.reel"))
    [stack] = reel_json("diff", *paths[:2])["stacks"]
    assert (functions(stack), stack["change"]) == (["work", "main"], MS)
    assert "the same --cpu-event" in reel("diff", *paths[1:], status=2).stderr


def test_text_that_goes_to_an_svg_file_gets_a_hint(tmp_path):
    traces = [leaking(tmp_path / name, 100, 1, {"same": 50}) for name in ("a.reel", "b.reel")]
    assert "add --flame" in reel("diff", *traces, "-o", tmp_path / "a.svg").stderr
    assert not reel("diff", *traces, "-o", tmp_path / "a.txt").stderr
