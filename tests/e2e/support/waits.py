"""What the tests of --off-cpu check on this kernel and in the guests, with fixtures/waits.c."""
from collections import namedtuple

import pytest

from support import reference_reader
from support.harness import reel_json
from support.reports import OWN_NAMES

Life = namedtuple("Life", "name length in_run_queue")
MONOTONIC_START = 2


def top(*arguments, of="off-cpu"):
    report = reel_json("top", *arguments, "--of", of, OWN_NAMES)
    report["by_name"] = {row["function"]: row for row in report["functions"]}
    return report


def stacks(*arguments):
    report = reel_json("folded", *arguments, "--of", "off-cpu", OWN_NAMES)
    return [(row["frames"], row["value"]) for row in report["stacks"]]


def lives(trace, output):
    """Each thread of the lock scene by its own clock, with what Reel has of it in that time."""
    *_, header = next(reference_reader.chunks(trace.read_bytes()))
    start = header[MONOTONIC_START].varint()
    for name, *numbers in map(str.split, output.splitlines()):
        tid, began, ended, in_run_queue = map(int, numbers)
        window = "--from", f"{began - start}ns", "--to", f"{ended - start}ns"
        [thread] = top(trace, "--tid", tid, *window, of="wall")["threads"]
        yield Life(name, ended - began, in_run_queue), thread


def check_lock_scene(trace, output, rounds):
    threads = list(lives(trace, output))
    assert len(threads) == 9
    for life, thread in threads:
        assert thread["cpu_ns"] + thread["blocked_ns"] + thread["run_queue_ns"] == \
            pytest.approx(life.length, rel=0.05), life

    # How long all threads are in the run queue depends on the machine's load.
    report = top(trace)
    leader = next(row for row in report["functions"] if row["function"] != "[run queue]")
    assert (leader["function"], leader["waits_in"]) == ("take_lock", "pthread_mutex_lock")
    # A thread can be preempted between setting its timer and blocking.
    assert report["by_name"]["slow_call"]["total"] >= 0.99 * 6 * rounds * 10**8
    assert top(trace, of="wall")["total"] == report["total"] + top(trace, of="cpu")["total"]
    assert report["lost"] == 0
    return threads


def check_idle_scene(*files, pool):
    """All but the ticker were blocked before the recording, and never woke."""
    report = top(*files)
    length = report["to_ns"] - report["from_ns"]
    asleep = [thread for thread in report["threads"] if thread["never_ran"]]
    assert sorted(thread["name"] for thread in asleep if thread["name"] != "ticker") == \
        ["pool"] * pool + ["stuck"] * 2 + ["waits"]
    # Nothing is known of the time that the recorder took to attach.
    [blocked] = {thread["blocked_ns"] for thread in asleep if thread["name"] != "ticker"}
    assert blocked == length if report["from_ns"] else 0 < blocked <= length
    for function, count in (("wait_for_work", pool), ("lock_forwards", 1), ("lock_backwards", 1)):
        [(frames, value)] = [row for row in stacks(*files) if function in row[0]]
        assert value == count * blocked
        assert "[stack cut]" not in frames and "play" in frames and "futex" in frames[-1]
    return report
