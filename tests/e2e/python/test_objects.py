"""--python-objects: the blocks inside Python's own arenas."""
import os
import signal

import pytest

from support.harness import RECORD, record, reel_json, run
from support.heap import each_agent
from support.processes import attached, finish, resume, started
from support.pythons import each_python, lines_marked, script, title

SMALL = ("objects.py", *lines_marked("objects", "small"))


def kept(trace):
    """The bytes and blocks that are live at each line."""
    return {title(finding): (finding["bytes"], finding["blocks"])
            for finding in reel_json("leaks", trace)["findings"]}


def work(target):
    resume(target)
    return int(target.stdout.readline())


@each_python
@each_agent
def test_small_objects_are_counted_exactly(tmp_path, python, via):
    trace = tmp_path / "trace.reel"
    result = record(trace, "--via", via, "--python-objects", "--", python, script("objects"),
                    input="\n\n")
    size = int(result.stdout.split()[0])
    found = kept(trace)
    assert "warning" not in result.stderr and found[SMALL] == (2000 * size, 2000)
    assert not [line for line in lines_marked("objects", "dropped")
                if found.get(("objects.py", line), (0, 0))[1] > 2]

    record(trace, "--via", via, "--", python, script("objects"), input="\n\n")
    assert SMALL not in kept(trace)


@each_python
def test_python_gets_its_allocator_back(tmp_path, python):
    """After a detach, after the recorder's death, and in a recording without the option."""
    trace = tmp_path / "trace.reel"
    with started(python, script("objects")) as target:
        size = int(target.stdout.readline())
        for options, ending in [(["--python-objects"], signal.SIGINT), ([], signal.SIGINT),
                                (["--python-objects"], signal.SIGKILL),
                                (["--python-objects"], signal.SIGINT)]:
            with attached(trace, target.pid, "--via", "inject", *options) as recorder:
                before = work(target)
                recorder.send_signal(ending)
                recorder.wait()
            if ending == signal.SIGINT:
                assert kept(trace).get(SMALL) == ((1000 * size, 1000) if options else None)
            else:
                assert work(target) == before + 1000
        assert work(target) == 6000
        finish(target)


@each_python
def test_another_hook_is_named(tmp_path, python):
    result = record(tmp_path / "trace.reel", "--python-objects", "--", python, script("objects"),
                    input="\n", env={**os.environ, "PYTHONMALLOC": "debug"})
    assert result.stdout.split()[1] == "1000"
    assert result.stderr.count("the objects in Python's arenas are unseen: tracemalloc or") == 1


@pytest.mark.parametrize("options, cause", [
    (["--via", "uprobe"], "does not work with uprobes"), (["--scan"], "does not work with a scan"),
    (["--cpu"], "add --heap")])
def test_refusals(options, cause):
    assert cause in run(RECORD, "--python-objects", *options, "--", "true", status=125).stderr
