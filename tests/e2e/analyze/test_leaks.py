"""`reel leaks` on written traces: what is a leak, and how sure the report is."""
import random

import pytest

from support.harness import reel, reel_json
from support.reports import functions
from support.written_trace import (CPU, CUT, HEAP, KMEM, LATE, MS, SECOND, UNCERTAIN, Frame, Trace,
                                   kernel)


@pytest.fixture
def leaks(tmp_path):
    def report(trace, *options, end=0):
        return reel_json("leaks", trace.write(tmp_path / "t.reel", end), *options)
    return report


def by_function(report, key="bytes"):
    return {functions(site)[0]: site[key] for site in report["sites"]}


def test_reports_what_was_never_freed(leaks, tmp_path):
    trace = Trace()
    app = trace.process(100, "/bin/server")
    app.alloc(1 * MS, 0x10, 100, "main;keep")
    app.alloc(2 * MS, 0x20, 5000, "main;scratch")
    app.free(3 * MS, 0x20)
    app.alloc(4 * MS, 0x20, 28, "main;keep")
    app.free(5 * MS, 0x999)
    report = leaks(trace, end=10 * MS)
    assert (report["bytes"], report["blocks"], report["suppressed_bytes"]) == (128, 2, 0)
    assert (report["estimated"], report["uncertain"], report["warnings"]) == (False, False, [])
    [site] = report["sites"]
    assert (site["pid"], site["oldest_age_ns"], site["trend"]) == (100, 9 * MS, "unknown")
    assert site["stack"][0] == {"function": "keep", "module": "/nowhere/app", "file": None,
                                "line": None, "inlined": False, "address": "0x1000"}
    assert reel("leaks", tmp_path / "t.reel", "--group-by", "site").stdout == (
        "128 B in 2 blocks is still live (10.0 ms, pid 100 server, no events lost)\n\n"
        "1. 128 B in 2 blocks, oldest 9.0 ms\n"
        "     keep   app+0x1000\n"
        "     main   app+0x1000\n")
    app.exit(10 * MS)
    assert reel("leaks", trace.write(tmp_path / "t.reel")).stdout == (
        "128 B in 2 blocks was never freed (10.0 ms, pid 100 server, no events lost)\n\n"
        "1. keep  app+0x1000   never freed   128 B in 2 blocks\n"
        "     from main (app+0x1000)\n\n"
        "To tell what is lost from what is held, and by whom, record with --scan.\n")


def test_each_process_image_has_its_own_heap(leaks):
    trace = Trace()
    parent = trace.process(100)
    parent.alloc(1, 0x10, 1, "inherited")
    child = parent.fork(2, 101)
    child.free(3, 0x10)
    child.alloc(4, 0x20, 2, "before_exec")
    parent.alloc(5, 0x20, 4, "same_address")
    image = child.exec(6, "tool")
    image.alloc(7, 0x20, 8, "after_exec")
    image.exit(9)
    parent.fork(10, 101).exec(11, "pid_reused")
    report = leaks(trace, end=100)
    assert by_function(report) == {"inherited": 1, "same_address": 4, "after_exec": 8}
    assert by_function(report, "oldest_age_ns")["after_exec"] == 2
    assert by_function(leaks(trace, "--pid", "101")) == {"after_exec": 8}


def test_a_new_block_retires_the_old_one_at_its_address(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 5 << 32, "old")
    app.alloc(2, 0x10, 6 << 32, "new")
    assert by_function(leaks(trace)) == {"new": 6 << 32}


def test_mappings_are_ranges_apart_from_the_heap(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 7, "heap")
    app.alloc(2, 0x10000, 0x8000, "wide", kind="map")
    app.alloc(3, 0x18000, 0x2000, "next", kind="map")
    app.free(4, 0x11000, 0x1000, kind="unmap")
    app.alloc(5, 0x17000, 0x2000, "over", kind="map")
    assert leaks(trace)["bytes"] == 7
    report = leaks(trace, "--space", "mmap")
    assert by_function(report) == {"wide": 0x6000, "over": 0x2000, "next": 0x1000}
    assert by_function(report, "blocks")["wide"] == 2


def test_stacks_start_at_the_caller_of_new(leaks):
    trace = Trace()
    app = trace.process(100)
    inlined = Frame("make", lines=(("_Znwm", "new.cc", 9), ("make", "a.cc", 4)))
    plain = Frame("make", address=0x2000, lines=(("make", "a.cc", 4),))
    app.alloc(1, 0x10, 1, ["main", plain, "_Znam", "_Znwm"])
    app.alloc(2, 0x20, 2, ["main", plain])
    app.alloc(3, 0x30, 4, ["main", inlined])
    [site] = leaks(trace)["sites"]
    assert (site["bytes"], functions(site)) == (7, ["make", "main"])


def test_names_are_demangled_and_inlined_frames_spelled_out(leaks):
    trace = Trace()
    frames = ["_ZN5Cache6insertEi", "_ZN4core3fmt5write17h0123456789abcdefE",
              "_RNvCs1234_7mycrate3foo", Frame("", "/lib/libz.so", 0x1234, 0x34),
              Frame("outer", lines=(("inner", "/src/a.h", 3), ("outer", "/src/a.c", 20)))]
    trace.process(100).alloc(1, 0x10, 1, frames)
    [site] = leaks(trace)["sites"]
    assert functions(site) == ["inner", "outer", "libz.so+0x1200", "mycrate::foo",
                               "core::fmt::write", "Cache::insert(int)"]
    assert [(frame["file"], frame["line"], frame["inlined"]) for frame in site["stack"][:2]] == \
        [("/src/a.h", 3, True), ("/src/a.c", 20, False)]


def test_text_counts_a_recursion_instead_of_listing_it(leaks, tmp_path):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 1, ["main", *["walk"] * 300, "leaf", "leaf"])
    assert len(leaks(trace)["sites"][0]["stack"]) == 303
    lines = reel("leaks", tmp_path / "t.reel", "--stacks").stdout.splitlines()[3:-2]
    assert [line.split()[0] for line in lines] == ["leaf", "leaf", "walk", "...", "main"]
    assert lines[3].strip() == "... the same frame 299 more times"


@pytest.mark.parametrize("name, shown", [
    ("Box<int>::get()", "Box<int>::get()"),
    ("Map<LONG, Pair<int, int> >::at(Key<int> const&)", "Map<...>::at(Key<...> const&)"),
    ("Set<LONG>::operator<(Set<LONG>)", "Set<...>::operator<(Set<...>)"),
    ("<Vec<fn() -> LONG> as Drop>::drop::<u8>", "<Vec<...> as Drop>::drop::<...>"),
    ("unbalanced<LONG", "unbalanced<LONG")])
def test_text_shortens_template_arguments(leaks, tmp_path, name, shown):
    name, shown = (text.replace("LONG", "x" * 80) for text in (name, shown))
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 1, [name])
    assert functions(leaks(trace)["sites"][0]) == [name]
    for command in ("leaks", "top"):
        assert f" {shown}  " in reel(command, tmp_path / "t.reel").stdout


def test_cut_stacks_are_marked_everywhere(leaks, tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 2, [CUT, "deep"])
    app.alloc(2, 0x20, 1, "deep")
    assert [site["stack_cut"] for site in leaks(trace)["sites"]] == [True, False]
    path = tmp_path / "t.reel"
    assert "[stack cut]" in reel("leaks", path, "--group-by=site").stdout
    assert "66.7% of the total (2 B) is in stacks that are cut" in reel("top", path).stdout
    assert reel("folded", path).stdout == "[stack cut];deep 2\ndeep 1\n"
    assert "(cut)" in reel("replay", path).stdout
    assert reel_json("info", path)["stacks"] == {"whole": 1, "cut": 1}


def test_loss_makes_the_sites_that_were_live_uncertain(leaks):
    trace = Trace(sources=HEAP | CPU)
    app, other = trace.process(100), trace.process(200)
    app.alloc(1, 0x10, 1, "before")
    app.alloc(2, 0x20, 1, "freed_before")
    app.free(3, 0x20)
    app.alloc(4, 0x30, 1, "freed_within")
    other.alloc(5, 0x10, 1, "other_process")
    app.free(15, 0x30)
    trace.loss(10, 20, 3, thread=app.id)
    trace.loss(10, 20, 50, sources=CPU)
    for address, name in enumerate(["after", "freed_before", "freed_within"]):
        app.alloc(30, 0x100 + address, 1, name)
    report = leaks(trace)
    assert (report["uncertain"], report["lost"]) == (True, 3)
    assert by_function(report, "uncertain") == {
        "before": True, "freed_within": True, "freed_before": False, "after": False,
        "other_process": False}
    assert not leaks(trace, "--pid", "200")["uncertain"]
    assert not leaks(trace, "--from", "25ns")["uncertain"]
    assert not leaks(trace, "--to", "9ns")["uncertain"]
    assert by_function(leaks(trace, "--to", "12ns"), "uncertain")["before"]


def test_a_loss_with_a_reason_gets_no_advice_on_buffers(tmp_path):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 5, "main")
    trace.loss(1, 2, 3, label="the kernel skipped them")
    trace.loss(2, 3, 4, label="the kernel skipped them")
    trace.loss(3, 4, 1)
    report = reel_json("leaks", trace.write(tmp_path / "t.reel"))
    assert report["lost"] == 8 and report["warnings"][:2] == [
        "7 events were lost: the kernel skipped them",
        "1 event was lost: if a buffer was full, try a larger --buffer-size"]


def test_gaps_notes_and_attaching_are_said(leaks, tmp_path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    app.alloc(1, 0x10, 1, "early")
    trace.gap(1 * MS, 3 * MS, "a child was too quick")
    trace.note(4 * MS, "valloc is unseen")
    trace.note(4 * MS, "no PMU", sources=CPU)
    report = leaks(trace)
    assert report["uncertain"] and report["sites"][0]["uncertain"]
    for command in ("leaks", "top", "folded"):
        result = reel(command, tmp_path / "t.reel")
        said = result.stderr if command == "folded" else result.stdout
        assert "unseen for 2.0 ms in 1 gap: a child was too quick" in said
        assert "valloc is unseen" in said and "earlier blocks are unknown" in said
        assert "no PMU" not in said


def test_late_and_doubtful_events(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 1, "replaced")
    app.alloc(2, 0x10, 2, "survivor")
    app.free(3, 0x10, flags=LATE)
    app.alloc(4, 0x20, 4, "freed_late")
    app.free(5, 0x20, flags=LATE)
    app.alloc(6, 0x30, 8, "late", flags=LATE)
    app.alloc(7, 0x40, 16, "doubtful", flags=UNCERTAIN)
    app.alloc(8, 0x50, 32, "certain")
    report = leaks(trace)
    assert by_function(report, "uncertain") == \
        {"survivor": True, "late": True, "doubtful": True, "certain": False}
    assert report["uncertain"]


def test_a_late_unmap_spares_the_mapping_that_came_after_it(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10000, 0x2000, "replaced", kind="map")
    app.alloc(2, 0x10000, 0x2000, "survivor", kind="map")
    app.free(3, 0x10000, 0x2000, kind="unmap", flags=LATE)
    assert by_function(leaks(trace, "--space", "mmap"), "uncertain") == {"survivor": True}


def test_a_free_that_comes_after_the_exit_casts_doubt(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 1, "perhaps")
    app.exit(2)
    app.alloc(3, 0x20, 2, "late", flags=LATE)
    app.free(3, 0x10, flags=LATE)
    assert by_function(leaks(trace), "uncertain") == {"perhaps": True, "late": True}


def test_a_checkpoint_seeds_the_heap(leaks, tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * SECOND, 0x10, 1, "ancient", live=True)
    app.alloc(2 * SECOND, 0x20, 2, "freed_later", live=True)
    trace.checkpoint(10 * SECOND)
    app.free(11 * SECOND, 0x20)
    app.alloc(12 * SECOND, 0x30, 4, "recent")
    assert by_function(leaks(trace), "oldest_age_ns") == {"ancient": 11 * SECOND, "recent": 0}
    assert reel("folded", tmp_path / "t.reel", "--of", "allocated").stdout == "recent 4\n"


def test_sampled_estimates_hold_their_stated_error(leaks):
    interval, total = 64 << 10, 64 << 20
    trace = Trace(sample_interval=interval)
    app = trace.process(100)
    chance = random.Random(7)
    address = 0
    for name, size in (("small", 256), ("large", 1 << 20)):
        for _ in range(total // size):
            address += 16
            if chance.random() < size / interval:
                app.alloc(1, address, size, name)
    report = leaks(trace)
    assert report["estimated"] and "estimates" in report["warnings"][0]
    sizes, errors = by_function(report), by_function(report, "error")
    assert (sizes["large"], errors["large"]) == (total, 0)
    assert abs(sizes["small"] - total) <= errors["small"]
    assert errors["small"] == pytest.approx(1.96 * (total * interval) ** 0.5, rel=0.05)
    assert by_function(report, "blocks")["small"] == sizes["small"] // 256


def test_a_trace_without_allocations_is_not_a_clean_bill(tmp_path):
    trace = Trace()
    trace.process(100).exit(5)
    result = reel("leaks", trace.write(tmp_path / "t.reel"))
    assert result.stdout.startswith("No allocation was seen (")
    assert "NO ALLOCATION WAS RECORDED" in result.stdout
    assert "NO ALLOCATION WAS RECORDED" in result.stderr


@pytest.mark.parametrize("cost", ["leaked", "cpu"])
@pytest.mark.parametrize("lack", [None, "cut", "loss"])
def test_the_target_is_blamed_for_silence_only_if_the_trace_lacks_nothing(tmp_path, lack, cost):
    trace = Trace(sources=HEAP | CPU)
    trace.process(100).rss(1, 4096)
    if lack == "loss":
        trace.loss(1, 2, 9, sources=HEAP | CPU)
    said = reel("top", trace.write(tmp_path / "t.reel", finish=lack != "cut"), "--of", cost).stdout
    blame = "the target was idle" if cost == "cpu" else "an allocator of its own"
    assert (blame in said, "in the part that is missing" in said) == (not lack, bool(lack))


def test_gaps_that_overlap_count_their_time_once(leaks):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 1, "main")
    for start, end in [(20, 30), (10, 40), (35, 50), (70, 80)]:
        trace.gap(start * MS, end * MS, "a child was too quick", thread=trace.process(end).id)
    assert "events went unseen for 50.0 ms in 4 gaps: a child was too quick" in \
        leaks(trace)["warnings"]
    assert "events went unseen for 15.0 ms in 2 gaps: a child was too quick" in \
        leaks(trace, "--from", "45ms")["warnings"]


def test_kernel_objects_by_stack_and_cache(leaks):
    trace = Trace(sources=KMEM)
    first, second = trace.process(100), trace.process(200)
    tracing = ("__traceiter_kmalloc", "__bpf_trace_kmalloc", "bpf_trace_run6", "bpf_prog_1_on")
    eventfd = kernel("do_syscall_64", "do_eventfd", "__kmalloc_cache_noprof", *tracing)
    for index in range(3):
        first.alloc(index * MS, 0x100 + index, 64, eventfd, kind="slab_alloc", label="kmalloc-64")
    second.free(3 * MS, 0x100, kind="slab_free")
    trace.event("slab_free", 3 * MS, 0x101, 0)
    stack = kernel("bpf_map_alloc", "kmem_cache_alloc", *tracing)
    for index, thread in enumerate((first, second)):
        thread.alloc(4 * MS, 0x200 + index, 256, stack, kind="slab_alloc", label="filp")
    report = leaks(trace, end=10 * MS)
    assert by_function(report, "pid") == {"do_eventfd": 100, "bpf_map_alloc": None}
    assert [(cache["cache"], cache["bytes"], cache["blocks"], cache["oldest_age_ns"])
            for cache in report["caches"]] == [("filp", 512, 2, 6 * MS),
                                               ("kmalloc-64", 64, 1, 8 * MS)]
    assert by_function(leaks(trace, "--pid", "100")) == {"do_eventfd": 64, "bpf_map_alloc": 256}
    assert leaks(trace, "--older-than", "7ms", "--objects", end=10 * MS)["objects"] == [
        {"address": "0x102", "age_ns": 8 * MS, "size": 64, "function": "do_eventfd", "pid": 100,
         "site": 0, "class": None}]


def test_pages_can_be_freed_in_part(leaks):
    trace = Trace(sources=KMEM)
    stack = kernel("handle_fault", "vma_alloc_folio", "__alloc_pages_noprof")
    trace.process(100).alloc(1, 0, 4 * 4096, stack, kind="page_alloc")
    trace.process(200).free(2, 4096, 4096, kind="page_free")
    assert by_function(leaks(trace, "--space", "page")) == {"handle_fault": 3 * 4096}


def test_a_window_shows_what_it_allocated_and_left(leaks):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * SECOND, 0x10, 1, "before")
    app.alloc(3 * SECOND, 0x20, 2, "freed_after")
    app.alloc(3 * SECOND, 0x30, 4, "freed_within")
    app.free(4 * SECOND, 0x30)
    app.free(6 * SECOND, 0x20)
    app.alloc(7 * SECOND, 0x40, 8, "after")
    report = leaks(trace, "--from", "2s", "--to", "5s")
    assert by_function(report, "oldest_age_ns") == {"freed_after": 2 * SECOND}


def busy_server(duration):
    """A warm cache, a cache that turns over, a steady leak, a noisy pool and one spike."""
    trace = Trace()
    app = trace.process(100)
    chance = random.Random(3)
    pool = 0
    for step in range(1000):
        time = step * duration // 1000
        if step < 200:
            app.alloc(time, 0x10000 + step, 50_000, "main;warm_cache")
        if step >= 100:
            app.free(time, 0x20000 + step - 100)
        app.alloc(time, 0x20000 + step, 20_000, "main;lru_cache")
        app.alloc(time, 0x30000 + step, 100, "main;leak")
        app.free(time, 0x40000)
        pool = chance.randrange(1000, 900_000)
        app.alloc(time, 0x40000, pool, "main;pool")
        if step == 700:
            app.alloc(time, 0x50000, 1 << 30, "main;leak")
        if step == 760:
            app.free(time, 0x50000)
    app.alloc(duration, 0x60000, 1, "main;last_moment")
    return trace


def test_a_moment_has_no_trend(leaks):
    assert set(by_function(leaks(busy_server(400 * MS)), "trend").values()) == {"unknown"}


@pytest.mark.parametrize("duration", [SECOND, 10 * SECOND, 7 * 86400 * SECOND])
def test_the_growing_site_leads(leaks, tmp_path, duration):
    report = leaks(busy_server(duration))
    assert by_function(report, "trend") == {
        "leak": "growing", "warm_cache": "stable", "lru_cache": "stable", "pool": "stable",
        "last_moment": "unknown"}
    first = report["sites"][0]
    assert functions(first)[0] == "leak"
    assert first["bytes_per_second"] == pytest.approx(100_000 * SECOND / duration, rel=0.03)
    peak = reel_json("top", tmp_path / "t.reel", "--of", "peak")
    assert 0.7 * duration <= peak["peak_time_ns"] <= 0.76 * duration
    assert peak["functions"][0]["function"] == "leak"


def test_a_service_that_was_killed_and_started_again(leaks, tmp_path):
    trace, mib = Trace(), 1 << 20
    first = trace.process(100, "cache", origin="attached")
    first.rss(MS, 10 * mib)
    first.alloc(SECOND, 0x1000, 4 * mib, "main;store")
    first.exit(2 * SECOND, 9)
    second = trace.process(200, "cache", origin="attached", start=3 * SECOND)
    second.rss(3 * SECOND, 10 * mib)
    second.rss(4 * SECOND, 12 * mib)
    assert leaks(trace, end=5 * SECOND)["warnings"][1:] == [
        "pid 100 cache was ended at 2.0 s by SIGKILL, which is what the OOM killer sends",
        "4.0 MiB of this is of processes that have ended, and so is in use no more"]
    assert len(leaks(trace, "--to", "1500ms", end=5 * SECOND)["warnings"]) == 1
    assert reel_json("memory", tmp_path / "t.reel")["rss_change"] == 2 * mib
