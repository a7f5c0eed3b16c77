"""Recordings of format version 1 give the reports that they gave when they were made.

Those named version-1-* are the first release's, and added-* have what the format has gained since.
Neither the traces nor their expected reports are ever regenerated. Reports may gain keys.
"""
import json
import re
from collections import defaultdict

import pytest

from support import reference_reader
from support.chunks import pieces
from support.harness import ROOT, reel, reel_json
from support.reference_reader import CHECKPOINT, DEFINITIONS, EVENTS, SEGMENT

GOLDEN = ROOT / "tests" / "golden"


def narrowed(actual, expected):
    """Drops the keys that the expected report does not know."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: narrowed(value, expected[key]) for key, value in actual.items()
                if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(narrowed, actual, expected))
    return actual


def files(name):
    return sorted(GOLDEN.glob(f"{name}.*reel"))


@pytest.mark.parametrize("name", sorted(path.stem for path in GOLDEN.glob("*.json")))
def test_golden_trace(name):
    reel("verify", *files(name))
    reports = json.loads((GOLDEN / f"{name}.json").read_text())
    assert len(reports) >= 2
    for command, expected in reports.items():
        assert narrowed(reel_json(*command.split(), *files(name)), expected) == expected


def test_each_part_of_the_format_is_in_a_golden_trace():
    """A column counts only where it holds something other than zeros."""
    def numbers(heading, pattern):
        section = page.split(f"# {heading}\n")[1].split("\n#")[0]
        return {int(number) for cell in re.findall(pattern, section, re.MULTILINE)
                for number in cell.split(",")}

    page = (ROOT / "docs" / "format.md").read_text()
    tables = re.findall(r"^\| (\d) \| \w+ \| (.*) \|$", page.split("| t | table |")[1]
                        .split("\n\n")[0].replace("text: instead of a varint,", ""), re.MULTILINE)
    specified = {
        "chunk kind": numbers("Chunks", r"(\d) [A-Z]{3}"),
        "header column": numbers("SEGMENT", r"^\| (\d+) \|"),
        "column of a table": {16 * int(table) + column for table, fields in tables
                              for column in range(fields.count(",") + 2)},
        "event kind": numbers("EVENTS", r"^\| ([\d, ]+) \|"),
        "event column": numbers("Decoding", r"\| (\d+) \| [A-Z]{3}")}

    found = defaultdict(set)
    parts = {SEGMENT: "header column", DEFINITIONS: "column of a table", EVENTS: "event column",
             CHECKPOINT: "event column"}
    for path in GOLDEN.glob("*.reel"):
        for kind, _, _, _, outline, columns in reference_reader.chunks(path.read_bytes()):
            found["chunk kind"].add(kind)
            found["outline"].add(bool(outline))
            if kind in parts:
                found[parts[kind]] |= {number for number in columns if any(columns[number].data)}
            if kind == EVENTS:
                found["event kind"] |= {byte & 0x1f for byte in set(columns[0].data)}
    assert found == {**specified, "outline": {False, True}}


def report(command, name, *options):
    return reel_json(command, *files(f"added-{name}"), "--symbols=recorded", *options)


# What each program is known to leak, by function: its blocks, and their size.
@pytest.mark.parametrize("name, options, leaked", [
    # toy_jit code=1 leak=1001 code=2 bare=1003 leak=1002 write=second
    ("jit", [], {"[anonymous]+0x200000000125": (1, 1001), "second": (1, 1002),
                 "without_unwind_data": (1, 1003)}),
    # toy_jit code=1 write=early leak=1001 write=first, and seconds later leak=1002
    ("stale-map", [], {"early": (1, 1001), "first": (1, 1002)}),
    # Attached with --python-objects: bytes(2000) and bytes(100), whose headers take 33 bytes.
    ("python", [], {"Cart.fill": (50, 2033), "Cart.label": (200, 133)}),
    # A stripped Go program that calls C.malloc(3000).
    ("go", [], {"main.forget": (7, 3000)}),
    # Three rounds of 10 blocks.
    ("rotated", [], {"leak_in_round": (30, 1000)}),
    ("rotated.0003", [], {"leak_in_round": (20, 1000)}),
    ("index", ["--from=7s"], {"leak_in_round": (10, 1000)}),
    # The sample `leak`, on arm64 with pages of 16 KiB.
    ("arm64", [], {"remember_request": (1000, 4000), "load_settings": (1, 64)}),
    # The fixtures own_suppressions, redacted, and titled.
    ("suppressions", [], {"new_leak": (2, 7)}),
    ("title", [], {"leak_in_worker": (1, 777)})])
def test_the_added_traces_have_their_programs_leaks(name, options, leaked):
    assert {finding["function"]: (finding["blocks"], finding["bytes"] / finding["blocks"])
            for finding in report("leaks", name, *options)["findings"]} == leaked


def test_the_added_index_has_the_live_blocks():
    chunks = pieces(files("added-index")[0].read_bytes())
    last = max(at for at, chunk in enumerate(chunks) if chunk[4] == SEGMENT)
    rest = reel_json("leaks", "-", "--symbols=recorded", text=False,
                     input=b"".join([reference_reader.SIGNATURE, *chunks[last:]]))
    assert last and (rest["blocks"], rest["bytes"]) == (30, 30_000)


def test_the_added_traces_have_their_programs_names():
    assert report("info", "title")["processes"][1]["title"] == "shop: worker"
    assert report("info", "scan")["labels"] == {"version": "1.2", "role": "web front"}
    stack = report("leaks", "python")["sites"][0]["stack"]
    assert [(frame["file"], frame["line"]) for frame in stack
            if frame.get("language") == "python"] == [("/srv/cart.py", 4), ("/srv/cart.py", 12)]
    assert "may have the name of other code" in str(report("leaks", "stale-map")["warnings"])
    assert "runs Go" in str(report("leaks", "go")["warnings"])


def test_the_added_scans_have_their_programs_holders():
    """They are of one batch of `scan_service map`, and of `losing`."""
    scan = report("holders", "scan")
    assert {each["name"]: each["blocks"] for each in scan["types"]} == \
        {"make_shared<Session>": 3000, "make_shared<Peer>": 400, "Setting": 100}
    # A session is a node, an object and a buffer.
    assert (scan["roots"][0]["name"], scan["roots"][0]["blocks"]) == ("sessions_map", 3 * 3000)
    assert {root["name"]: root["blocks"] for root in report("holders", "census")["roots"]} == \
        {"(lost)": 10, "kept": 5}


def test_the_added_readings_waits_and_samples_are_their_programs():
    """They are of `residents kinds`, `waits lock 1` and `waits faults 10000`."""
    memory = report("memory", "memory")
    assert [memory[kind][0]["bytes"] >> 20
            for kind in ("mappings", "file_mappings", "shared_mappings")] == [24, 12, 8]
    waits = {row["function"]: row["waits"] for row in report("top", "waits")["functions"]}
    assert (waits["slow_call"], waits["take_lock"]) == (6, 5)
    assert report("top", "faults")["functions"][0]["self"] == 10000


def test_the_added_calls_are_their_programs():
    """The fixture `calls` gives each block a size of its own."""
    events = reel("replay", *files("added-calls"), "--json", "--event=alloc").stdout.splitlines()
    calls = {event["size"]: (event["heap_call"], "replaces" in event)
             for event in map(json.loads, events)}
    assert [calls[size] for size in (101, 102, 103, 107, 109)] == [
        ("malloc", False), ("calloc", False), ("aligned", False), ("realloc", False),
        ("realloc", True)]


def test_the_sample_trace_has_its_lines_without_any_binary():
    report = reel_json("leaks", ROOT / "samples" / "leak.reel")
    frame = report["sites"][0]["stack"][0]
    assert (report["bytes"], frame["function"], frame["file"], frame["line"]) == \
        (4000064, "remember_request", "leak.c", 11)
