"""docs/format.md against the code, by way of a second reader."""
import hashlib
import os
import re
import struct
import zlib

import pytest
import zstandard

from support import reference_reader
from support.harness import BUILD, ROOT, record, reel, run
from support.needs import IS_THOROUGH, needs_root
from support.reference_reader import DEFINITIONS, END, FRAMES, IMAGES, MODULES, SEGMENT

TOOL = BUILD / "tests" / "trace_tool"
GOLDEN = ROOT / "tests" / "golden"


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


@pytest.mark.parametrize("name, kind_count, digest", [
    ("version-1", 17, "df409f24bf8af5d60e986eb8132b1bef57ed750be946f99e501fd1a79517a628"),
    ("added-seeded", 21, "122cca5f478d6109799d79749c2d04bcf0496a9d9164a6d14d1d7bf8efc91432")])
def test_version_1_opens_for_ever(name, kind_count, digest):
    """Neither these seeded files nor what they read as may ever change."""
    lines = describe_with_both(GOLDEN / f"{name}.reel")
    assert kinds(lines) == set(range(kind_count))
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest() == digest


# The indexed trace has 600,000 events.
@pytest.mark.parametrize("name", [path.stem for path in sorted(GOLDEN.glob("added-*.reel"))
                                  if IS_THOROUGH or path.stem != "added-index"])
def test_both_readers_agree_on_the_additions(name):
    describe_with_both(GOLDEN / f"{name}.reel")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def write_chunks(path, *chunks):
    """Each is a kind and its columns, of which a list stands for its varints."""
    data = reference_reader.SIGNATURE
    for sequence, (kind, columns) in enumerate(chunks):
        payload = b""
        for number, column in sorted(columns.items()):
            column = column if isinstance(column, bytes) else b"".join(map(varint, column))
            payload += varint(2 * number) + varint(len(column)) + column
        stored = zstandard.compress(payload)
        head = b"\xf3\x52\xc5\x6b" + struct.pack("<BBIHIIQQII", kind, 0, sequence, 0, len(stored),
                                                 len(payload), 0, 0, zlib.crc32(stored), 1)
        data += head + struct.pack("<I", zlib.crc32(head)) + stored
    path.write_bytes(data)
    return path


def defined_twice(table, first, second):
    """Two segments with one row each. The fields not given are 0, and strings 1 and 2 exist."""
    for fields in (first, second):
        row = [*fields, *[0] * (len(reference_reader.FIELDS[table]) - len(fields))]
        yield SEGMENT, {0: [1], 3: [1]}
        yield DEFINITIONS, {0: [2], 1: b"a\0b\0", 16 * table: [1],
                            **{16 * table + 1 + at: [field] for at, field in enumerate(row)}}
    yield END, {}


FRAME, IMAGE, MODULE = [0, 64, 0, 0, 0, 0], [7, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]
A, B = "'61", "'62"


@pytest.mark.parametrize("table, first, second, endings", [
    pytest.param(FRAMES, [*FRAME, 1], [*FRAME, 1, 1, 1], [f"{A} 1"], id="a name comes"),
    pytest.param(FRAMES, [*FRAME, 1, 1, 1], [*FRAME, 1, 2, 0], [f"{B} 0"], id="and changes"),
    pytest.param(FRAMES, [*FRAME, 1, 1, 1], [*FRAME, 1, 1, 0], [f"{A} 0"], id="is confirmed"),
    pytest.param(FRAMES, [*FRAME, 1, 1, 1], [*FRAME, 1], [f"{A} 1"], id="never goes"),
    pytest.param(FRAMES, [*FRAME, 1, 1], [*FRAME, 2, 2], [f"{A} 0", f"{B} 0"], id="two sightings"),
    pytest.param(FRAMES, [*FRAME, 0, 1], [*FRAME, 0, 2], [f"{A} 0"], id="no sighting"),
    pytest.param(FRAMES, [*FRAME, 1, 1, 2], [*FRAME, 1], [f"{A} 2"], id="unconfirmed above 1"),
    pytest.param(IMAGES, [*IMAGE, 1], [*IMAGE, 2], [B], id="a title changes"),
    pytest.param(IMAGES, [*IMAGE, 1], IMAGE, [A], id="a title never goes"),
    pytest.param(MODULES, [*MODULE, 9], [*MODULE, 1], [" 9"], id="the first runtime holds"),
    pytest.param(MODULES, MODULE, [*MODULE, 1], [], id="also if it is none")])
def test_a_row_that_is_defined_again(tmp_path, table, first, second, endings):
    path = write_chunks(tmp_path / "a.reel", *defined_twice(table, first, second))
    lines = describe_with_both(path)[1:-1]
    assert len(lines) == len(endings) and all(map(str.endswith, lines, endings))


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
