"""docs/format.md against the code, by way of a second reader."""
import hashlib
import os
import re

import pytest

from support import reference_reader
from support.harness import BUILD, ROOT, record, reel, run
from support.needs import needs_root

TOOL = BUILD / "tests" / "trace_tool"


def generate(path, seed, events, first=0, last=3):
    path.write_bytes(run(TOOL, "generate", seed, events, first, last, text=False).stdout)
    return path


def describe_with_both(path):
    lines = run(TOOL, "describe", path).stdout.splitlines()
    second = reference_reader.describe(path.read_bytes())
    for line, other in zip(lines, second):
        assert line == other
    assert len(lines) == len(second)
    return lines


def kinds(lines):
    return {int(line.split()[2], 16) for line in lines if line.startswith("event")}


@pytest.mark.parametrize("seed, events, first", [(1, 6000, 0), (2, 300, 0), (3, 2000, 2)])
def test_both_readers_agree(tmp_path, seed, events, first):
    lines = describe_with_both(generate(tmp_path / "a.reel", seed, events, first))
    assert kinds(lines) == set(range(21))
    assert all(any(word in line for line in lines) for word in (" by 4 0", " by 5 ", " parts "))
    assert any(line.startswith("mapping") for line in lines)
    assert any(line.startswith("live") for line in lines) == (first > 0)


def test_a_reader_of_the_first_columns_alone_gets_all_else_unchanged(tmp_path):
    data = generate(tmp_path / "a.reel", 4, 3000, first=1).read_bytes()
    lines = reference_reader.describe(data)
    without = [re.sub(r" (by|parts) \w+ \w+", "", line) for line in lines
               if not kinds([line]) & {17, 18, 19, 20}]
    assert {17, 18, 19, 20} <= kinds(lines)
    assert reference_reader.describe(data, reference_reader.REPLACED) == without != lines


def test_version_1_opens_for_ever():
    """Neither this file nor what it reads as may ever change."""
    lines = describe_with_both(ROOT / "tests" / "golden" / "version-1.reel")
    assert kinds(lines) == set(range(17))
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest() == \
        "df409f24bf8af5d60e986eb8132b1bef57ed750be946f99e501fd1a79517a628"


@needs_root
def test_a_recorded_trace_reads_alike_and_holds_only_what_privacy_md_says(tmp_path):
    """The shell has the secret in its environment, on its stack and all over its heap."""
    trace, shared = tmp_path / "a.reel", tmp_path / "shared.reel"
    script = 'for n in 1 2 3; do copy="$copy$SECRET"; (echo "$copy"); done # ARGUMENT'
    result = record(trace, "--via", "uprobe", "--", "/bin/sh", "-c", script,
                    env={**os.environ, "SECRET": "hunter2hunter2"})
    assert result.stdout.count("hunter2hunter2") == 6
    reel("cut", trace, "--redact", "-o", shared)

    for path in (trace, shared):
        assert kinds(describe_with_both(path)) >= {0, 1, 11, 13}
        contents = reference_reader.payloads(path.read_bytes())
        assert b"hunter2" not in contents and b"libc.so" in contents
        for private in (b"ARGUMENT", b"/lib/", os.fsencode(tmp_path)):
            assert (private in contents) == (path == trace)
