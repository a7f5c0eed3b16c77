"""Each pattern hides the same blocks from Reel as from the real LeakSanitizer."""
import os
import re

import pytest

from support.harness import record, reel_json, run
from support.targets import compile_target

ALL = 127
# Without the first, LeakSanitizer's stacks end early. Without the next two, a stale pointer can
# make a block look reachable.
OPTIONS = "fast_unwind_on_malloc=0:use_stacks=0:use_registers=0:exitcode=0:print_suppressions=0"


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    """The program with LeakSanitizer, and a trace of it without."""
    folder = tmp_path_factory.mktemp("lsan")
    (folder / "checked").mkdir()
    record(folder / "t.reel", "--", compile_target(folder, "known_leaks.cpp", "-g"))
    return compile_target(folder / "checked", "known_leaks.cpp", "-g", "-fsanitize=leak"), \
        folder / "t.reel"


def leaked_by_both(subjects, pattern):
    program, trace = subjects
    path = trace.with_name("lsan.supp")
    path.write_text(f"leak:{pattern}\n")
    said = run(program, env={**os.environ, "LSAN_OPTIONS": f"{OPTIONS}:suppressions={path}"}).stderr
    assert "fatal" not in said, said
    return (sum(map(int, re.findall(r"leak of (\d+) byte", said))),
            reel_json("leaks", trace, "--suppressions", path)["bytes"])


@pytest.mark.parametrize("pattern, hidden", [
    ("no_such_thing", 0), ("lose_plain", 1), ("^lose_", 95), ("^ose_", 0), ("_zeroed$", 2),
    ("lose_zero$", 0), ("lose*n$", 5), ("l*e_*_b*y", 8), ("^main$", ALL), ("*", ALL),
    ("LOSE_PLAIN", 0), ("lose_plai?", 0), ("Registry::instance()", 32), ("^Registry::*()$", 32),
    ("known_leaks.cpp", ALL), ("*/fixtures/*.cpp$", ALL), ("/known_leaks$", ALL),
    ("malloc", 17), ("calloc", 2),
    ("posix_memalign", 8), ("memalign$", 8), ("operator new", 96),
    ("^operator new(unsigned long)$", 96), ("_realloc", 4), ("asprintf", 16),
    ("lose_plain$ and more", 1), ("lose_$plain", 0), ("lose_gr*$nothing", 4), ("$", 0), ("^$", 0),
    ("$lose_plain", 0), ("libstdc++.so.6$", 64), ("libc.so$", 0), ("libc.so.6$", ALL)])
def test_a_pattern_hides_the_same_blocks(subjects, pattern, hidden):
    assert leaked_by_both(subjects, pattern) == (ALL - hidden, ALL - hidden)


@pytest.mark.parametrize("library, hidden", [("libc.so.6", ALL), ("libstdc++.so.6", 64)])
def test_a_library_goes_by_the_path_that_the_loader_opened(subjects, library, hidden):
    [path] = re.findall(rf"{re.escape(library)} => (\S+)", run("ldd", subjects[0]).stdout)
    assert leaked_by_both(subjects, f"^{path}$") == (ALL - hidden, ALL - hidden)
