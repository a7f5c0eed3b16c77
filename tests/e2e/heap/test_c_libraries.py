"""What is seen inside the C libraries: musl's heap, glibc's sized frees, and System V segments."""
import pytest

from support.harness import reel_json, run
from support.heap import each_outside_path, CALLS, SEGMENTS, one_block_each, record_heap
from support.machine import PAGE
from support.processes import attached, finish, started
from support.reports import by_function, leaks, replay
from support.targets import SAMPLE_HEADERS, built, compile_on_musl

# This stands in for glibc 2.43, whose sized frees go on to free.
SIZED_FREES = """
void free(void *block);
void free_sized(void *block, unsigned long size) { free(block); }
void free_aligned_sized(void *block, unsigned long alignment, unsigned long size) { free(block); }
"""
SIZED_CALLER = """
#include <dlfcn.h>
#include <unistd.h>
#include "sample.h"

int main(int count, char **arguments)
{
    void *library = dlopen(arguments[1], RTLD_NOW);
    void (*sized)(void *, size_t) = dlsym(library, "free_sized");
    void (*aligned)(void *, size_t, size_t) = dlsym(library, "free_aligned_sized");
    REQUIRE(write(1, "\\n", 1) == 1 && getchar() == EOF);
    for (int round = 0; round < 10; round++) {
        sized(malloc(777), 777);
        aligned(malloc(777), 1, 777);
        free(keep(malloc(777)));
    }
}
"""


@each_outside_path
@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_musl_gives_the_same_heap_as_glibc(tmp_path, via, flags):
    trace, _ = record_heap(tmp_path, via, compile_on_musl(tmp_path, "calls.c", *flags))
    report = leaks(trace)
    assert by_function(report) == one_block_each(CALLS)
    assert report["lost"] == 0 and "unseen" not in str(report["warnings"])
    # musl's loader maps a page for the heap before any call of malloc.
    assert leaks(trace, "--space", "mmap")["bytes"] <= PAGE


@each_outside_path
@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_system_v_segments_are_mappings(tmp_path, via, libc):
    program = built("system_v") if libc == "glibc" else compile_on_musl(tmp_path, "system_v.c")
    trace, _ = record_heap(tmp_path, via, program)
    assert by_function(leaks(trace, "--space", "mmap"), program.name) == SEGMENTS
    assert reel_json("info", trace)["lost"] == 0


@each_outside_path
def test_a_sized_free_that_goes_on_to_free_counts_once(tmp_path, via):
    library, program = tmp_path / "sized.so", tmp_path / "sized"
    run("cc", "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libc.so.6", "-x", "c", "-",
        "-o", library, input=SIZED_FREES)
    run("cc", "-O2", *SAMPLE_HEADERS, "-x", "c", "-", "-o", program, input=SIZED_CALLER)
    trace = tmp_path / "trace.reel"
    with started(program, library) as target:
        target.stdout.readline()
        with attached(trace, target.pid, "--via", via) as recorder:
            finish(target)
            finish(recorder)
    events = [event["event"] for event in replay(trace) if event["event"] in ("alloc", "free")]
    assert events[-60:] == ["alloc", "free"] * 30
