"""The walker of glibc's heap, against each program's own list of its blocks.

It runs on this machine's glibc, on those that tests/guest/fetch-glibcs.sh unpacks, and on those
that REEL_SYSROOTS names. `./dev test-libcs` sets that.
"""
import errno
import json
import re
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.glibcs import OTHER_GLIBCS, Sysroot
from support.harness import BUILD, run
from support.machine import LIBRARIES
from support.needs import DOES_NOT_APPLY
from support.processes import started
from support.targets import built, compile_on_musl, compile_target

JEMALLOC = Path(LIBRARIES, "libjemalloc.so.2")

STATIC = ["-static", "-DWRAPPED",
          *(f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "realloc", "memalign", "free"))]


class Glibc(Sysroot):
    def __init__(self, name, folder):
        super().__init__(name)
        self.folder = folder
        # The compiler's unwinder calls this function of 2.35, but never in these programs.
        self.static_flags = STATIC + ["-Wl,--defsym=_dl_find_object=abort"] * (self.minor < 35)

    def need(self, minors):
        if self.minor not in minors:
            pytest.skip(f"{DOES_NOT_APPLY}: this version has no such lists")

    @lru_cache
    def build(self, source="heap_shapes.c", static=False):
        return compile_target(self.folder, source, "-s", *self.flags,
                              *(self.static_flags if static else self.dynamic_flags),
                              name=Path(source).stem + "-static" * static)


@pytest.fixture(scope="module", params=["host", *OTHER_GLIBCS])
def glibc(request, tmp_path_factory):
    return Glibc(request.param, tmp_path_factory.mktemp("glibc"))


def walk(pid, *options):
    return json.loads(run(BUILD / "tests" / "walk_glibc", pid, *options, timeout=60).stdout)


def shape_and_walk(program, steps, tunables="", **variables):
    """Returns what the program says of its heap, and what the walker does."""
    variables["GLIBC_TUNABLES"] = ":".join(f"glibc.malloc.{word}" for word in tunables.split())
    truth = SimpleNamespace(block=[], own=[], free=[], ready=[])
    with started(program, *steps.split(), env=variables) as process:
        while not truth.ready:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            kind, *numbers = line.split()
            getattr(truth, kind).append(list(map(int, numbers)))
        return truth, walk(*truth.ready[0])


def overlap(spans, start, end):
    """The bytes of the range that lie in the last span to start before its end."""
    first, last = spans[max(bisect_right(spans, [end, 0]) - 1, 0)]
    return max(min(end, last) - max(start, first), 0)


def check_exact(truth, found):
    assert found.get("error") is None
    expected = {(start, start + size) for start, size in truth.block}
    blocks = set(map(tuple, found["blocks"]))
    assert (sorted(expected - blocks)[:5], sorted(blocks - expected)[:5]) == ([], [])
    assert found["blocks"] == sorted(map(list, expected))
    assert all(overlap(found["memory"], start, end) == end - start for start, end in blocks)
    assert not any(overlap(found["memory"], start, start + size) for start, size in truth.own)
    assert found["resident_free_bytes"] <= found["free_bytes"]


def check_refused(found, reason, number=errno.EAGAIN):
    assert found.get("errno") == number and reason in found["error"]
    assert not re.search(r"\d", found["error"])
    assert found["blocks"] == found["memory"] == []


@pytest.mark.parametrize("steps", [
    "once", "map-one", "churn", "threads churn", "chain trim", "churn map", "churn forge",
    "sbrk", "sbrk grow trim", "block-break", "churn block-break", "sbrk block-break grow map",
    "threads fork churn", "lasting-threads fork reuse-stacks"])
def test_every_block_is_found_and_no_other(glibc, steps):
    check_exact(*shape_and_walk(glibc.build(), steps))


@pytest.mark.parametrize("steps", ["", "threads map sbrk grow", "threads fork"])
def test_a_stripped_static_program(glibc, steps):
    check_exact(*shape_and_walk(glibc.build(static=True), steps))


@pytest.mark.parametrize("tunables", [
    "hugetlb=1", "hugetlb=2", "tcache_count=0", "tcache_count=100 tcache_max=4000000",
    "tcache_max=100 mxfast=0", "mxfast=160 arena_max=2", "mmap_threshold=4096",
    "mmap_max=0 top_pad=0 arena_test=1 trim_threshold=0"])
def test_tunables(glibc, tunables):
    check_exact(*shape_and_walk(glibc.build(), "lasting-threads chain churn map-one", tunables))


def test_the_cache_of_a_thread_that_is_exiting_is_free(glibc):
    glibc.need(range(26, 99))
    check_exact(*shape_and_walk(glibc.build(), "stop-in-exit"))


def test_aligned_mapped_blocks_that_malloc_fills(glibc):
    check_exact(*shape_and_walk(glibc.build(), "churn", MALLOC_PERTURB_="165",
                                MALLOC_MMAP_THRESHOLD_="2048", MALLOC_TOP_PAD_="0"))


def test_free_chunks_are_those_of_mallinfo(glibc):
    """mallinfo counts the chunks in threads' caches as used."""
    steps = "threads chain churn mallinfo"
    truth, found = shape_and_walk(glibc.build(), steps, "tcache_count=0")
    assert [[found["free_chunks"], found["free_bytes"]]] == truth.free
    assert 0 < found["resident_free_bytes"] < found["free_bytes"]
    truth, found = shape_and_walk(glibc.build(), steps)
    assert (found["free_chunks"] > truth.free[0][0]) == (glibc.minor >= 26)


def test_the_main_arena_is_no_root(glibc):
    size = 2112 if glibc.minor >= 43 else 2200 if glibc.minor >= 27 else 2192
    truth, found = shape_and_walk(glibc.build(), "once")
    [[block, _]] = truth.block
    assert [end - start for start, end in found["memory"] if not start <= block < end] == [size]


def test_malloc_was_never_called(glibc):
    _, found = shape_and_walk(glibc.build(), "")
    assert (found.get("error"), found["blocks"], found["memory"]) == (None, [], [])


def test_jemalloc_leaves_the_arena_unused():
    if not JEMALLOC.exists():
        pytest.skip("jemalloc is not installed")
    with started(built("busy_heap"), 2, 1000, env={"LD_PRELOAD": JEMALLOC}) as process:
        assert process.stdout.readline()
        found = walk(process.pid)
    assert (found.get("error"), found["blocks"], found["memory"]) == (None, [], [])


def test_musl_has_no_arena(tmp_path):
    with started(compile_on_musl(tmp_path, "busy_heap.c", "-static"), 0, 1000) as process:
        assert process.stdout.readline()
        check_refused(walk(process.pid), "no arena", errno.ENOENT)


@pytest.mark.parametrize("step, reason, minors", [
    ("overflow-size", "top chunk", range(99)),
    ("break-bin-link", "bins do not link", range(99)),
    ("break-footer", "footer", range(99)),
    ("forge-twin", "look alike", range(99)),
    ("forge-sbrk", "took by sbrk", range(99)),
    ("loop-thread-cache", "thread's cache", range(26, 99)),
    ("loop-fastbin", "cached chunks", range(43))])
def test_a_damaged_heap_is_refused(glibc, step, reason, minors):
    glibc.need(minors)
    check_refused(shape_and_walk(glibc.build(), step)[1], reason)


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_stopped_at_random_give_a_refusal_or_a_plausible_heap(glibc, threads):
    """Besides its own 200, a thread has a block for its TLS, and one may be on its way."""
    lasting = 1000
    least = lasting + threads * 199
    with started(glibc.build("busy_heap.c"), threads, lasting) as process:
        first, last = map(int, process.stdout.readline().split())
        for _ in range(20):
            found = walk(process.pid)
            if "error" in found:
                check_refused(found, "glibc's heap is inconsistent")
                continue
            assert least <= len(found["blocks"]) <= least + threads * 4 + 1
            assert {first, last} <= {start for start, _ in found["blocks"]}


def test_a_block_takes_at_most_18_bytes():
    with started(built("busy_heap"), 0, 1_000_000) as process:
        assert process.stdout.readline()
        found = walk(process.pid, "--totals")
    # The further one is the buffer of its standard output.
    assert found["block_count"] == 1_000_001
    assert found["added_kib"] * 1024 <= 18 * found["block_count"]
