"""--python-objects: the blocks inside Python's own arenas."""
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from support.harness import RECORD, record, reel, reel_json, run
from support.heap import each_agent
from support.processes import attached, finish, read_message, resume, started, wait_for_idle_rounds
from support.pythons import each_python, lines_marked, script, title
from support.targets import built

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


def find_library(python):
    """Returns its path, and an environment in which it finds its modules."""
    asking = "import sys; print('libpython3.%d.so.1.0' % sys.version_info[1], sys.prefix)"
    name, home = run(python, "-c", asking).stdout.split()
    library, = [*Path(home).glob(f"lib/{name}"), *Path(home).glob(f"lib/*-linux-gnu/{name}")]
    return library, {**os.environ, "PYTHONHOME": home}


@each_python
def test_a_second_python_is_left_alone(tmp_path, python):
    library, environment = find_library(python)
    result = record(tmp_path / "trace.reel", "--python-objects", "--", built("two_pythons"),
                    library, shutil.copy(library, tmp_path),
                    "kept = [str(n) for n in range(50000)]", env=environment)
    assert result.stderr.count("a second Python is in the way") == 1


@each_python
@each_agent
def test_an_embedded_python_is_followed_through_restarts(tmp_path, python, via):
    library, environment = find_library(python)
    trace = tmp_path / "trace.reel"
    record(trace, "--via", via, "--python-objects", "--", built("embedding"), library,
           "def make():\n  return [bytes(77) for _ in [0] * 1000]\nmake()",
           env=environment)
    stacks = reel("folded", trace, "--of", "allocations").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in stacks if "make (" in line) // 1000 == 3


QUIET = """import sys
print(flush=True)
for line in sys.stdin.buffer.raw:
    kept = bytearray(int(line))"""


@each_python
def test_objects_that_went_unseen_are_said(tmp_path, python):
    trace = tmp_path / "trace.reel"
    with started(python, "-c", QUIET) as target:
        target.stdout.readline()
        wait_for_idle_rounds(target.pid, 0)
        assert "small objects are unseen" in record(trace, "--python-objects", "-d", "50ms", "-p",
                                                    target.pid).stderr
        record(trace, "-d", "50ms", "-p", target.pid)
        assert "record with --python-objects" in reel("leaks", trace).stderr
        with attached(trace, target.pid, "--python-objects") as recorder:
            time.sleep(0.3)
            print(100000, file=target.stdin, flush=True)
            read_message(recorder, "unseen for a time after the attach")


@each_python
def test_another_hook_is_named(tmp_path, python):
    result = record(tmp_path / "trace.reel", "--python-objects", "--", python, script("objects"),
                    input="\n", env={**os.environ, "PYTHONMALLOC": "debug"})
    assert result.stdout.split()[1] == "1000"
    assert result.stderr.count("the objects in Python's arenas are unseen: tracemalloc,") == 1


@pytest.mark.parametrize("options, cause", [
    (["--via", "uprobe"], "does not work with uprobes"), (["--scan"], "does not work with a scan")])
def test_refusals(options, cause):
    assert cause in run(RECORD, "--python-objects", *options, "--", "true", status=125).stderr
