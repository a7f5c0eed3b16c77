"""Files whose paths the kernel escapes or marks, and those that only look so."""
import pytest

from support.harness import reel_json
from support.heap import each_path, record_heap
from support.needs import needs_root
from support.processes import attached, finish, started
from support.targets import compile_target

each_name = pytest.mark.parametrize("name", ["a b;c", "two\nlines", "not\\012two", "x (deleted)"])


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """Without a build id, nothing but its path leads to a program's lines."""
    return compile_target(tmp_path_factory.mktemp("steady"), "steady.c", "-g",
                          "-Wl,--build-id=none")


def copy_named(program, folder, name):
    (folder / name).mkdir()
    copy = folder / name / name
    copy.hardlink_to(program)
    return copy


def check_frame(trace, program):
    [frame] = [site["stack"][0] for site in reel_json("leaks", trace)["sites"]
               if site["stack"][0]["function"] == "leak_at_end"]
    assert frame["module"] == str(program) and frame["file"].endswith("steady.c")


@each_path
@each_name
def test_a_launched_program_keeps_its_path(tmp_path, steady, via, name):
    program = copy_named(steady, tmp_path, name)
    check_frame(record_heap(tmp_path, via, program, 1, 1)[0], program)


@needs_root
@each_name
def test_a_running_program_keeps_its_path(tmp_path, steady, name):
    program, trace = copy_named(steady, tmp_path, name), tmp_path / "trace.reel"
    with started(program, 1, 1) as target:
        target.stdout.readline()
        with attached(trace, target.pid) as recorder:
            finish(target)
            finish(recorder)
    check_frame(trace, program)
