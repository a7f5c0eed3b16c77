"""Records a heap in each way of seeing it, and checks what must hold for all of them."""
import json
from pathlib import Path

import pytest

from support.harness import RECORD, record, reel, reel_json
from support.machine import LIBRARIES, PAGE
from support.needs import needs_root
from support.processes import finish, resume, started, wait_until
from support.reports import by_function, leaks, site_of, up_to_main

# The ways of seeing the heap. Each must give the same result.
HEAP_PATHS = ["preload", "inject", "uprobe"]


def each_of(*paths):
    return pytest.mark.parametrize(
        "via", [pytest.param(via, marks=[needs_root] if via == "uprobe" else []) for via in paths])


each_path = each_of(*HEAP_PATHS)
each_agent = each_of("preload", "inject")
# These need no help from the loader, and so serve running processes and static programs.
each_outside_path = each_of("inject", "uprobe")

# Its number goes up with each major release.
MIMALLOC = max(Path(LIBRARIES).glob("libmimalloc.so.?"), default=Path("libmimalloc.so")).name
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", MIMALLOC]

# What tests/fixtures/calls.c leaks: one block of this size in each function.
CALLS = {
    "leak_malloc": 101, "leak_nothing_of_size": 0, "leak_calloc": 102, "leak_large_calloc": 1000000,
    "leak_posix_memalign": 103, "leak_aligned_alloc": 128, "leak_memalign": 105, "leak_valloc": 106,
    "leak_realloc_of_null": 107, "leak_moved_realloc": 500000, "leak_shrunk_realloc": 109,
    "leak_despite_failed_realloc": 110, "leak_reallocarray": 111,
    "leak_despite_failed_reallocarray": 113,
}

# The same for tests/fixtures/new_delete.cpp.
NEW = {"leak_new()": 8, "leak_new_array()": 202, "leak_new_nothrow()": 203,
       "leak_new_aligned()": 256, "leak_after_exception()": 205}

# What tests/fixtures/system_v.c leaves attached: the bytes and ranges of each function.
SEGMENTS = {
    name: (pages * PAGE, ranges) for name, pages, ranges in [
        ("attach_one_byte", 1, 1), ("attach_many", 70 * 71 // 2, 70), ("attach_twice", 4, 1),
        ("attach_and_fail", 3, 1)]}


def one_block_each(sizes):
    return {function: (size, 1) for function, size in sizes.items()}


def room_for(allocations, via="uprobe"):
    """Options for a BPF buffer that holds a whole run, however little CPU time the recorder gets.

    An allocation and its free take up to 512 bytes, and half of a buffer may go to stack bytes. The
    agent needs none of this, since it waits for the recorder.
    """
    return [] if via != "uprobe" else [f"--buffer-size={allocations}KiB"]


def record_heap(tmp_path, via, *command, options=(), **run_options):
    """Returns the trace and the finished recorder."""
    trace = tmp_path / "trace.reel"
    return trace, record(trace, "--via", via, *options, "--", *command, **run_options)


def wait_for_pause(trace, size):
    """Waits until the trace shows a target in pause_showing(size), and returns its pid."""
    def pids():
        output = reel("replay", trace, "--json", "--event", "alloc", status=None).stdout
        return [json.loads(line)["pid"] for line in output.splitlines()
                if f'"size": {size},' in line]
    return wait_until(pids, f"the trace shows a block of {size} bytes")[0]


def record_with_pauses(tmp_path, via, pauses, *command):
    """Ends each pause once the trace shows it. Returns the trace and the target's output."""
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "--", *command) as recorder:
        for size in pauses:
            wait_for_pause(trace, size)
            resume(recorder)
        return trace, finish(recorder)[0]


def assert_exact(trace, messages, leakers):
    """For the fixtures in which each of many threads or processes leaks 777 bytes."""
    report = leaks(trace)
    assert "warning" not in messages and not report["uncertain"]
    assert by_function(report)["leak"] == (777 * leakers, leakers)


def assert_flood_is_accounted_for(trace, messages, remark="; a larger --buffer-size may help"):
    """For tests/fixtures/flood.c, with the recorder stopped during the flood."""
    info = reel_json("info", trace)
    assert info["lost"] > 50000
    assert f"{info['lost']:,} events were lost{remark}" in messages
    assert info["events"]["alloc"] + info["events"]["free"] + info["lost"] == 80002
    report = leaks(trace)
    assert report["uncertain"] and site_of(report, "leak_before_flood")["uncertain"]
    assert not site_of(report, "leak_after_flood")["uncertain"]
    assert up_to_main(site_of(report, "leak_after_flood")) == ["leak_after_flood", "main"]
