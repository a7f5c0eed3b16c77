"""Each way of seeing the heap records which call made a block, and what a realloc replaced."""
import os
import re
from collections import Counter

import pytest

from support.harness import run
from support.heap import ALLOCATORS, CALLS, each_path, record_heap, room_for
from support.reports import leaks, replay
from support.targets import built, compile_target

CALL_OF = {
    "leak_malloc": "malloc", "leak_nothing_of_size": "malloc", "leak_calloc": "calloc",
    "leak_large_calloc": "calloc", "leak_posix_memalign": "aligned",
    "leak_aligned_alloc": "aligned", "leak_memalign": "aligned", "leak_valloc": "aligned",
    "leak_realloc_of_null": "realloc", "leak_moved_realloc": "realloc",
    "leak_shrunk_realloc": "realloc", "leak_despite_failed_realloc": "malloc",
    "leak_reallocarray": "realloc", "leak_despite_failed_reallocarray": "malloc",
}


def blocks(trace):
    """The allocations, each with the size of the block that it replaces, or None."""
    live, released, made = {}, {}, []
    for event in replay(trace, "--event=alloc,free"):
        if event["event"] == "alloc":
            old = released.pop((event["tid"], event["replaces"])) if "replaces" in event else None
            made.append({**event, "old_size": old})
            live[event["address"]] = event["size"]
        elif event.get("heap_call") == "realloc":
            released[event["tid"], event["address"]] = live.pop(event["address"])
    return made, list(released.values())


def calls_of_leaks(trace):
    made = {event["address"]: event["heap_call"] for event in blocks(trace)[0]}
    return {block["function"]: made[block["address"]]
            for block in leaks(trace, "--objects")["objects"]
            if (block["function"] or "").startswith("leak_")}


@each_path
@pytest.mark.parametrize("allocator", ["", *ALLOCATORS])
def test_each_function_has_its_call_and_a_realloc_its_link(tmp_path, via, allocator):
    trace, _ = record_heap(tmp_path, via, built("calls"),
                           env={**os.environ, "LD_PRELOAD": allocator})
    assert calls_of_leaks(trace) == CALL_OF
    made, only_freed = blocks(trace)
    links = [(block["old_size"], block["size"]) for block in made if block["old_size"]]
    assert links[:3] == [(16, CALLS["leak_moved_realloc"]), (112, 109), (16, 111)]
    # A realloc to no bytes only frees, unless the allocator answers with a new block.
    assert (links[3:], only_freed) in [([], [114]), ([(114, 0)], [])]


@each_path
@pytest.mark.parametrize("allocator", ["", *ALLOCATORS[:2], "-static-libstdc++"])
def test_every_form_of_new_is_new(tmp_path, via, allocator):
    if allocator.startswith("-"):
        program, allocator = compile_target(tmp_path, "new_delete.cpp", allocator), ""
    else:
        program = built("new_delete")
    trace, _ = record_heap(tmp_path, via, program, env={**os.environ, "LD_PRELOAD": allocator})
    assert list(calls_of_leaks(trace).values()) == ["new"] * 5


@each_path
@pytest.mark.parametrize("allocator, library, calls", [
    ("jemalloc", ALLOCATORS[0],
     {"mallocx": "malloc", "xallocx": "realloc", "despite_failed_xallocx": "malloc"}),
    ("tcmalloc", ALLOCATORS[1], {"tc_malloc": "malloc", "tc_calloc": "calloc", "tc_new": "new",
                                 "tc_realloc": "realloc", "tc_memalign": "aligned"}),
    ("mimalloc", ALLOCATORS[2],
     {"mi_malloc": "malloc", "mi_zalloc": "malloc", "mi_realloc": "realloc", "mi_strndup": "malloc",
      "mi_malloc_aligned": "aligned", "mi_heap_calloc": "calloc"})])
def test_allocators_own_names_have_their_calls(tmp_path, via, allocator, library, calls):
    trace, _ = record_heap(tmp_path, via, built("own_names"), allocator, library,
                           env={**os.environ, "LD_PRELOAD": library})
    assert calls_of_leaks(trace) == {f"leak_{name}": call for name, call in calls.items()}


@each_path
def test_a_sampled_realloc_names_a_block_that_sampling_dropped(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("calls"), options=["--sample=16K"])
    [moved] = [event for event in replay(trace, "--event=alloc")
               if event["size"] == CALLS["leak_moved_realloc"]]
    assert moved["heap_call"] == "realloc" and int(moved["replaces"], 16)


@each_path
def test_calls_of_a_real_program_agree_with_valgrind(tmp_path, via):
    command = ["llvm-mc", "--version"]
    traced = run("valgrind", "--trace-malloc=yes", "--undef-value-errors=no", *command).stderr
    names = Counter(re.findall(r"^--\d+-- (malloc|calloc|realloc|memalign|_Zn)", traced, re.M))
    trace, _ = record_heap(tmp_path, via, *command, options=room_for(names.total(), via))
    calls = Counter(block["heap_call"] for block in blocks(trace)[0])
    assert names["_Zn"] > 1000 and names["calloc"] and names["realloc"]
    assert calls == +Counter(malloc=names["malloc"], calloc=names["calloc"], new=names["_Zn"],
                             realloc=names["realloc"], aligned=names["memalign"])
