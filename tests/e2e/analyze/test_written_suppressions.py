"""`--write-suppressions` hides the findings that it was written for, and no others."""
import re

import pytest

from support.harness import reel, reel_json
from support.verdicts import addresses, findings, service, steps
from support.written_trace import CUT, SECOND, Frame, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def write(path):
    """Returns the file, its patterns, and the warnings."""
    file = path.with_name("known.supp")
    errors = reel("leaks", path, "--write-suppressions", file).stderr
    return file, [line for line in file.read_text().splitlines() if line[:1] not in "#"], errors


@pytest.mark.parametrize("suffix", [".isra.0", ".part.3", ".cold", ".constprop.0.isra.0"])
def test_a_compilers_copy_stands_for_its_function_alone(path, suffix):
    file, patterns, _ = write(service(path, [f"main;parse{suffix}"]))
    assert patterns == ["leak:^parse$"]
    other = Frame("other", lines=(("other", "parse.c", 3),))
    service(path, [f"main;parse{suffix}", "main;parse", "main;parse.part.9", "main;parse_request",
                   ["main", other]])
    assert {each["function"] for each in findings(path, "--suppressions", file)} == \
        {"parse_request", "other"}


@pytest.mark.parametrize("name, pattern", [
    ("解析する", "解析する"), ("größe\u202e", "größe*"), ("put(int) [clone .cold]", "put(int)")])
def test_a_name_is_kept_as_far_as_it_can_be(path, name, pattern):
    file, patterns, _ = write(service(path, [["main", name]]))
    assert patterns == [f"leak:^{pattern}$"]
    service(path, [["main", name], "main;a_function_with_a_long_name", "main;put(int) const"])
    assert len(findings(path, "--suppressions", file)) == 2


@pytest.mark.parametrize("stack, reason", [
    (["main", "\x01\x02"], "cannot spell"), (["main", "$$(int)"], "cannot spell"),
    ([CUT, "xmalloc"], "no frame of the program's own"),
    ([Frame("strdup", "/lib/libc.so.6")], "no frame of the program's own")])
def test_no_line_is_written_that_would_hide_unrelated_leaks(path, stack, reason):
    _, patterns, errors = write(service(path, [stack, "main;known"]))
    assert patterns == ["leak:^known$"] and reason in errors


def test_the_comment_has_what_the_shutdown_freed(path):
    trace = Trace()
    app = trace.process(100)
    blocks = [(time, next(addresses)) for _, time in steps()]
    for time, address in blocks:
        app.alloc(time, address, 1024, "main;remember")
    for _, address in blocks:
        app.free(10 * SECOND, address)
    app.exit(10 * SECOND)
    text = write(trace.write(path))[0].read_text()
    assert int(re.search(r", (\d+) KiB at the shutdown: growing", text)[1]) == \
        pytest.approx(200, rel=0.05)


def test_a_file_of_40000_lines_is_applied(path):
    trace = Trace()
    app = trace.process(100)
    for number in range(40_000):
        app.alloc(1, next(addresses), 1, ["main", f"leak_{number}(char*)"])
    file, patterns, _ = write(trace.write(path))
    app.alloc(2, next(addresses), 7, "main;leak_40000(char*)")
    report = reel_json("leaks", trace.write(path), "--suppressions", file)
    assert (len(patterns), report["suppressed_bytes"], report["bytes"]) == (40_000, 40_000, 7)
