"""Python's frames in the stacks of the heap, against its own traceback."""
import json

import pytest

from support.harness import record, reel, reel_json
from support.heap import each_agent, room_for
from support.needs import needs_root
from support.pythons import each_python, lines_marked, python_frames, record_script, script, title
from support.reports import functions, leaks

each_way_in = pytest.mark.parametrize("via, is_attached", [
    ("preload", False), ("inject", True), pytest.param("uprobe", True, marks=needs_root)])


@each_python
@each_way_in
def test_stacks_agree_with_traceback(tmp_path, python, via, is_attached):
    trace = tmp_path / "trace.reel"
    output, messages = record_script(trace, is_attached, ["--via", via, *room_for(128000, via)],
                                     python, script("points"))
    assert "warning" not in messages
    events = map(json.loads, reel("replay", trace, "--json", "--stacks", "--event",
                                  "alloc").stdout.splitlines())
    sites = {event["size"]: event for event in events if event["size"] > 100000}
    points = json.loads(output)
    assert len(points) > 80
    for size, expected in points.items():
        site = sites[int(size)]
        assert [[frame["file"], frame["line"], frame["function"].split(".")[-1]]
                for frame in python_frames(site)] == expected
        assert not site["stack_cut"]
        assert not [name for name in functions(site) if "EvalFrameDefault" in name]

    # Native frames stand between those of Python, in their places.
    names = next(functions(site) for site in sites.values() if "inner" in functions(site))
    modules = [frame["module"] for site in sites.values() if functions(site) == names
               for frame in site["stack"]]
    task, loop = names.index("task"), next(
        index for index, name in enumerate(names) if name.split(".")[-1] == "_run")
    assert any("_asyncio" in module for module in modules[task:loop])


@each_python
@pytest.mark.parametrize("is_attached", [False, True], ids=["launched", "attached"])
def test_each_leak_is_a_finding_under_its_own_line(tmp_path, python, is_attached):
    trace = tmp_path / "trace.reel"
    record_script(trace, is_attached, [], python, script("service"), 600)
    growing = [finding for finding in reel_json("leaks", trace)["findings"]
               if finding["trend"] == "growing"]
    assert [(finding["function"], *title(finding)) for finding in growing[:3]] == [
        (function, "service.py", *lines_marked("service", mark)) for function, mark in
        [("keep_array", "numpy"), ("log", "sqlite"), ("remember", "dict")]]
    assert [finding["bytes"] // 600 // 1000 for finding in growing[:3]] == [8, 4, 2]
    assert "from serve (python/service.py:" in reel("leaks", trace).stdout


@each_python
@each_agent
def test_a_fork_and_the_end_are_safe_beside_daemon_threads(tmp_path, python, via):
    trace = tmp_path / "trace.reel"
    assert record(trace, "--via", via, "--", python, script("daemons")).stdout == "0\n"
    assert [[frame["line"] for frame in python_frames(site)] for site in leaks(trace)["sites"]
            if site["bytes"] == 123456] == [lines_marked("daemons", "child")]
    assert ";query (python/daemons.py);" in reel("folded", trace, "--of", "allocated").stdout
