"""Sampling is unbiased by bytes, and sends only the frees of the blocks that it kept."""
import os

import pytest

from support.harness import reel_json
from support.heap import ALLOCATORS, each_agent, each_path, record_heap
from support.reports import by_function, leaks, site_of
from support.targets import built, compile_on_musl, compile_target

TOTAL = 4 << 20


@each_path
def test_equal_bytes_in_small_and_large_blocks(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("two_sizes"), options=["--sample", "4K"])
    report = leaks(trace)
    assert report["estimated"] and set(by_function(report)) == {"leak_small", "leak_large"}
    assert site_of(report, "leak_large")["bytes"] == TOTAL
    # The stated error is two standard deviations; a sound run is within three times that.
    small = site_of(report, "leak_small")
    assert abs(small["bytes"] - TOTAL) < 3 * small["error"] < TOTAL / 4

    events = reel_json("info", trace)["events"]
    assert 380 < events["free"] < 650
    assert events["alloc"] - events["free"] == small["bytes"] // 4096 + 4


@each_agent
@pytest.mark.parametrize("allocator", ["glibc", "musl", "static", "linked", *ALLOCATORS])
def test_call_that_an_allocator_makes_itself_gets_no_second_draw(tmp_path, via, allocator):
    program = {"musl": lambda: compile_on_musl(tmp_path, "nested_calls.c"),
               "static": lambda: compile_target(tmp_path, "nested_calls.c", "-static"),
               "linked": lambda: compile_target(tmp_path, "nested_calls.c", "-l:libjemalloc_pic.a",
                                                "-lm"),
               }.get(allocator, lambda: built("nested_calls"))()
    environment = {**os.environ, "LD_PRELOAD": allocator if allocator in ALLOCATORS else ""}
    trace, _ = record_heap(tmp_path, via, program, options=["--sample", "4K"], env=environment)
    totals = by_function(leaks(trace))
    # Each function keeps 1,250 blocks on average, with a deviation of 2.7%.
    assert [size for name, (size, _) in totals.items() if name.startswith("leak_")] == \
        [pytest.approx(256 * 20000, rel=0.17)] * 7
    assert totals["call_wrapper"][0] == pytest.approx(3 * 256 * 20000, rel=0.1)

    trace, _ = record_heap(tmp_path, via, program, options=["--sample", "1G"], env=environment)
    # Sampling has passed over the calls that mapped 50 MB. jemalloc's constructor maps 8 MiB.
    assert leaks(trace, "--space", "mmap")["bytes"] < 10 << 20
