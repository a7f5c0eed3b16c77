"""A scan reads all of a target's data, and none of it may reach the trace."""
import os

from support import reference_reader
from support.harness import BUILD, run
from support.heap import each_outside_path, each_path
from support.scans import census, go_on, holders, paused, scan, scan_late
from support.targets import built

SECRET = "swordfish_tangerine"
PIECES = [SECRET[at:at + 6].encode() for at in range(len(SECRET) - 5)]


def assert_has_no_secret(trace):
    data = trace.read_bytes()
    contents = data + reference_reader.payloads(data)
    assert b"_ZTS7Genuine" in contents
    assert not [piece for piece in PIECES if piece in contents]
    # A piece of memory could also pass for a number.
    numbers = run(BUILD / "tests" / "trace_tool", "describe", trace).stdout
    assert not [piece for piece in PIECES if piece[::-1].hex() in numbers]
    report = holders(trace)
    assert report["classes"]["lost"] >= 10 * 200
    assert [(row["name"], row["blocks"]) for row in report["types"]] == [("Genuine", 1)]


@each_path
def test_at_exit(tmp_path, via):
    assert_has_no_secret(scan(tmp_path, built("scan_secret"), via=via,
                              env={**os.environ, "SECRET": SECRET}))


@each_outside_path
def test_attached_late(tmp_path, via):
    with paused(built("scan_secret"), SECRET=SECRET) as target:
        assert_has_no_secret(scan_late(tmp_path, target, "--via", via))


def test_census(tmp_path):
    with paused(built("scan_secret"), SECRET=SECRET) as target:
        go_on(target)
        assert_has_no_secret(census(tmp_path, target))
