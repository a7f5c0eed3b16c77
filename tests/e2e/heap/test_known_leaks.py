"""Exact bytes, blocks and stacks for programs with known leaks, under every allocator."""
import os
import shutil

import pytest

from support.harness import reel, reel_json, run
from support.heap import (ALLOCATORS, CALLS, NEW, each_outside_path, each_path, one_block_each,
                          record_heap, room_for)
from support.machine import PAGE
from support.needs import needs_root
from support.reports import by_function, functions, leaks, replay, site_of, up_to_main
from support.targets import built, compile_target, each_level

HANDOFFS = 80000


def leaking_functions(report):
    """Leaves out what libraries keep for themselves."""
    return {name: total for name, total in by_function(report).items()
            if name.startswith(("leak_", "fail", "realloc_to", "new_and", "main"))}


def assert_exact(report):
    assert (report["lost"], report["uncertain"], report["estimated"]) == (0, False, False)


@each_path
@each_level
def test_known_leak_has_exact_bytes_blocks_and_stacks(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("leak", level))
    report = leaks(trace)
    assert_exact(report)
    assert (report["bytes"], report["blocks"]) == (4000064, 1001)
    assert [(site["bytes"], site["blocks"], up_to_main(site)) for site in report["sites"]] == [
        (4000000, 1000, ["remember_request", "handle", "main"]), (64, 1, ["load_settings", "main"])]
    info = reel_json("info", trace)
    assert (info["events"]["alloc"], info["events"]["free"]) == (2001, 1000)
    assert info["complete"] and info["gaps"] == [] and info["stacks"] == {"whole": 2001, "cut": 0}
    reel("verify", trace)


@each_path
@each_level
def test_each_outer_call_is_one_event_and_failures_leave_nothing(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("calls", level))
    report = leaks(trace)
    assert_exact(report)
    assert by_function(report) == one_block_each(CALLS)
    assert all(up_to_main(site) == [functions(site)[0], "main"] for site in report["sites"])
    # Beyond the leaks: two blocks around the moving realloc, two that are resized, one freed by it.
    events = reel_json("info", trace)["events"]
    assert (events["alloc"], events["free"]) == (len(CALLS) + 5, 5)


@each_path
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_other_allocators_give_the_same_leaks(tmp_path, via, allocator):
    trace, result = record_heap(tmp_path, via, built("calls"),
                                env={**os.environ, "LD_PRELOAD": allocator})
    assert "cannot be preloaded" not in result.stderr
    report = leaks(trace)
    assert_exact(report)
    assert leaking_functions(report) == one_block_each(CALLS)


@each_path
def test_allocator_chosen_by_a_wrapper_is_seen_from_the_start(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, "nice", "env", "LD_PRELOAD=" + ALLOCATORS[0],
                           built("calls"))
    report = leaks(trace)
    assert_exact(report)
    assert leaking_functions(report) == one_block_each(CALLS)


@each_outside_path
@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_static_program_gives_the_same_leaks(tmp_path, via, flag):
    trace, _ = record_heap(tmp_path, via, compile_target(tmp_path, "calls.c", flag))
    report = leaks(trace)
    assert_exact(report)
    assert leaking_functions(report) == one_block_each(CALLS)
    assert up_to_main(site_of(report, "leak_calloc")) == ["leak_calloc", "main"]


@needs_root
def test_program_without_a_findable_allocator_gets_a_loud_warning(tmp_path):
    trace, result = record_heap(tmp_path, "uprobe",
                                compile_target(tmp_path, "leak.c", "-static", "-s"))
    assert "warning: no allocation was seen" in result.stderr
    report = reel("leaks", trace)
    assert "static and stripped" in report.stdout + report.stderr


@each_path
@pytest.mark.parametrize("allocator", ["", *ALLOCATORS[:2]])
def test_new_and_delete_with_exceptions_passing_through(tmp_path, via, allocator):
    environment = {**os.environ, "LD_PRELOAD": allocator}
    trace, result = record_heap(tmp_path, via, built("new_delete"), env=environment)
    assert result.stdout == "caught 3\n"
    report = leaks(trace)
    assert_exact(report)
    assert leaking_functions(report) == one_block_each(NEW)
    assert up_to_main(site_of(report, "leak_new_array()")) == ["leak_new_array()", "main"]


@each_outside_path
@pytest.mark.parametrize("linking", ["-static", "-static-libstdc++"])
def test_static_new_that_calls_malloc_counts_once(tmp_path, via, linking):
    program = compile_target(tmp_path, "new_delete.cpp", linking)
    trace, result = record_heap(tmp_path, via, program)
    assert result.stdout == "caught 3\n"
    assert leaking_functions(leaks(trace)) == one_block_each(NEW)
    [address] = [event["address"] for event in replay(trace) if event.get("size") == 300]
    assert [event["event"] for event in replay(trace, "--address", address)] == ["alloc", "free"]


@each_path
@each_level
def test_new_that_never_calls_malloc(tmp_path, via, level):
    trace, result = record_heap(tmp_path, via, built("pool", level))
    assert reel_json("info", trace)["heap_method"] == via
    assert result.stdout == "caught\n"
    report = leaks(trace)
    assert_exact(report)
    assert leaking_functions(report) == {"leak_from_pool()": (480, 10),
                                         "leak_below_large_frame()": (80, 1)}
    # Ten objects, each deleted by one operator that calls another, and the exception.
    assert reel_json("info", trace)["events"]["free"] == 11


@each_path
@each_level
def test_blocks_that_change_threads(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("handoff", level), options=room_for(HANDOFFS, via))
    report = leaks(trace)
    assert report["lost"] == 0
    assert by_function(report, "handoff" + level) == {"leak_in_thread": (400 * 77, 400)}
    # A malloc and a realloc in every round, the leaks, and each thread's storage.
    assert reel_json("info", trace)["events"]["alloc"] == HANDOFFS + 400 + 4


@each_path
@each_level
def test_mappings_are_ranges_apart_from_the_heap(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("mappings", level))
    assert by_function(leaks(trace)) == {"leak_large_block": (1 << 20, 1)}
    assert by_function(leaks(trace, "--space", "mmap")) == {
        name: (pages * PAGE, ranges) for name, pages, ranges in [
            ("map_one_byte", 1, 1), ("map_and_punch_hole", 7, 2), ("map_and_grow", 50, 1),
            ("map_over", 2, 1), ("map_and_be_replaced", 4, 1), ("map_and_fail", 3, 1)]}


@needs_root
@pytest.mark.parametrize("name", ["calls", "handoff", "mappings"])
def test_perf_buffers_give_the_same_reports_as_the_ring(tmp_path, name):
    def summary(buffer):
        trace, _ = record_heap(tmp_path, "uprobe", built(name),
                               options=["--buffer", buffer, *room_for(HANDOFFS)])
        return reel_json("info", trace)["events"]["alloc"], [
            reel("folded", trace, "--of", cost, "--space", space).stdout
            for cost in ("leaked", "allocations") for space in ("heap", "mmap")]
    ring = summary("ring")
    assert ring[0] and ring == summary("perf")


@each_path
def test_names_survive_moving_the_trace_and_deleting_the_binaries(tmp_path, via):
    folder = tmp_path / "bin"
    folder.mkdir()
    program = shutil.copy(built("new_delete"), folder)
    for library in ("libc.so.6", "libstdc++.so.6"):
        shutil.copy(run("cc", "-print-file-name=" + library).stdout.strip(), folder)
    trace, _ = record_heap(tmp_path, via, program, env={**os.environ, "LD_LIBRARY_PATH": folder})
    before = leaks(trace)
    assert site_of(before, "leak_new()")["stack"][-2]["module"] == str(folder / "libc.so.6")

    shutil.rmtree(folder)
    moved = trace.rename(tmp_path / "attachment")
    assert leaks(moved)["sites"] == before["sites"]
    assert up_to_main(site_of(reel_json("leaks", moved), "leak_new()")) == ["leak_new()", "main"]
