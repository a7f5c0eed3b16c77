"""Recordings of format version 1, one for each source, give the reports that they gave then.

Neither the traces nor their expected reports are ever regenerated. Reports may gain keys.
"""
import json

import pytest

from support.harness import ROOT, reel, reel_json

GOLDEN = ROOT / "tests" / "golden"


def narrowed(actual, expected):
    """Drops the keys that the expected report does not know."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: narrowed(value, expected[key]) for key, value in actual.items()
                if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(narrowed, actual, expected))
    return actual


@pytest.mark.parametrize("source", ["uprobe", "preload", "cpu", "kmem", "counters"])
def test_golden_trace(source):
    trace = GOLDEN / f"version-1-{source}.reel"
    reel("verify", trace)
    reports = json.loads(trace.with_suffix(".json").read_text())
    assert len(reports) >= 2
    for command, expected in reports.items():
        assert narrowed(reel_json(*command.split(), trace), expected) == expected


def test_the_sample_trace_has_its_lines_without_any_binary():
    report = reel_json("leaks", ROOT / "samples" / "leak.reel")
    frame = report["sites"][0]["stack"][0]
    assert (report["bytes"], frame["function"], frame["file"], frame["line"]) == \
        (4000064, "remember_request", "leak.c", 11)
