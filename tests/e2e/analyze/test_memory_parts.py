"""`reel memory` on written traces, whose truth is known to the byte."""
import pytest

from support import reference_reader
from support.chunks import flipped, pieces
from support.harness import reel, reel_json
from support.reports import functions, replay
from support.written_trace import CPU, MS, SECOND, Trace

KIB, MIB = 1 << 10, 1 << 20
HEAP, ARENA, MAPPED, STACKS = (number << 32 for number in range(1, 5))
FILES = ("file", 0, 8 * MIB, 2 * MIB)


def memory(path, *options):
    report = reel_json("memory", path, *options)
    assert sum(part["bytes"] for part in report["parts"].values()) == report["rss_bytes"]
    assert sum(part["change"] for part in report["parts"].values()) == report["rss_change"]
    return report


def parts(report, key="bytes"):
    return {name: part[key] for name, part in report["parts"].items() if part[key]}


def headline(path, *options):
    return reel("memory", path, *options).stdout.split(" (")[0]


def warns(report, text):
    return any(text in warning for warning in report["warnings"])


def heap(resident, proportional=None):
    return "break", HEAP, resident, resident, proportional


def fill(process, time, start, count, stack="main;fill"):
    """Allocates that many MiB side by side."""
    for index in range(16 * count):
        process.alloc(time, start + index * 64 * KIB, 64 * KIB, stack)


@pytest.fixture
def every_part(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, MAPPED, 64 * MIB, "main;map_table", kind="map")
    for index in range(3):
        app.alloc(2 * MS, STACKS + index * 8 * MIB, 8 * MIB, "main;spawn;pthread_create",
                  kind="map")
    app.alloc(3 * MS, ARENA + 30 * MIB, 1024, "main;\x1b[2Jhigh_pin")
    app.alloc(3 * MS, ARENA + 10 * MIB - 1024, 1024, "main;low_pin")
    for time, table in ((1 * SECOND, 4 * MIB), (3 * SECOND, 24 * MIB)):
        app.reading(time, ("arena", ARENA, 30 * MIB + 4096, 30 * MIB + 2048),
                    ("anonymous", MAPPED, 64 * MIB, table), ("stacks", STACKS, 24 * MIB, 3 * MIB),
                    FILES, ("shared", 0, 9 * MIB, 5 * MIB), ("other", 0, MIB, MIB), threads=2)
    return trace.write(tmp_path / "a.reel", end=4 * SECOND)


def test_each_part_has_its_bytes_and_its_sites(every_part):
    report = memory(every_part)
    assert parts(report) == parts(report, "change") == {
        "heap_live": 2048, "heap_overhead": 30 * MIB, "stacks": 3 * MIB, "anonymous": 24 * MIB,
        "file": 2 * MIB, "shared": 5 * MIB, "unknown": MIB}
    assert [(functions(pin)[0][-7:], pin["bytes"]) for pin in report["pins"]] == \
        [("igh_pin", 20 * MIB), ("low_pin", 10 * MIB - 1024)]
    [stacks], [mapping] = report["thread_stacks"], report["mappings"]
    assert (functions(stacks)[1], stacks["stacks"], stacks["bytes"]) == ("spawn", 3, 3 * MIB)
    assert (functions(mapping)[0], mapping["bytes"]) == ("map_table", 24 * MIB)
    assert report["ended_threads"] == 2 and not report["warnings"]
    assert len(memory(every_part, "--top=1")["pins"]) == 1

    text = reel("memory", every_part).stdout
    assert text.startswith("RSS rose by 65.0 MiB: 30.0 MiB of allocator overhead and "
                           "fragmentation, 24.0 MiB of other mappings (")
    assert "high_pin (app+0x1000) < main" in text
    assert "2 threads ended" in text and "\x1b" not in text


def test_a_window_has_its_own_start_and_end(every_part):
    late = memory(every_part, "--from=2s")
    assert parts(late, "change") == {"anonymous": 20 * MIB}
    assert late["mappings"][0]["change"] == 20 * MIB
    assert parts(memory(every_part, "--to=2s"))["anonymous"] == 4 * MIB
    assert headline(every_part, "--from=3500ms") == "RSS stayed at 65.0 MiB"


@pytest.mark.parametrize("options", [["--redact"], ["--from=2s"]])
def test_a_cut_keeps_the_readings(every_part, tmp_path, options):
    reel("cut", every_part, *options, "-o", tmp_path / "cut.reel")
    assert parts(memory(tmp_path / "cut.reel")) == parts(memory(every_part))


def test_regions_are_no_events_to_list_or_count(every_part):
    assert len(replay(every_part)) == 6
    assert len(reel("export", every_part, "--format=csv").stdout.splitlines()) == 1 + 6
    assert sum(reel_json("info", every_part)["events"].values()) == 6


@pytest.mark.parametrize("kept", [(0, 1, 2), (1, 2, 3), (0, 2, 3)])
def test_an_incomplete_reading_is_ignored(tmp_path, kept):
    trace = Trace()
    app = trace.process(100)
    app.reading(1 * SECOND, FILES)
    records = [("begin", 0, 1), heap(9 * MIB), FILES, ("end", 0, 2, 9 * MIB)]
    for index in kept:
        app.region(2 * SECOND, *records[index])
    assert parts(memory(trace.write(tmp_path / "a.reel"))) == {"file": 2 * MIB}


def test_rss_events_alone_give_the_live_heap_and_no_more(tmp_path):
    trace = Trace()
    app = trace.process(100)
    fill(app, 1 * MS, HEAP, 4)
    app.rss(1 * SECOND, 20 * MIB, 18 * MIB)
    report = memory(trace.write(tmp_path / "a.reel"))
    assert parts(report) == {"heap_live": 4 * MIB, "unknown": 16 * MIB}
    assert warns(report, "1 process has no reading") and report["running_threads"] is None


def test_without_any_figure_the_rss_is_unknown(tmp_path):
    trace = Trace()
    trace.process(100).alloc(1 * MS, HEAP, 8, "main")
    path = trace.write(tmp_path / "a.reel")
    report = reel_json("memory", path)
    assert report["rss_bytes"] is None and report["parts"]["file"]["bytes"] is None
    assert warns(report, "has no RSS") and headline(path) == "The RSS is unknown"
    other = Trace(sources=CPU).write(tmp_path / "cpu.reel")
    assert "record with --heap" in reel("memory", other, status=2).stderr


def test_growth_after_the_last_reading_is_the_heaps_only_as_far_as_blocks_came(tmp_path):
    trace = Trace()
    app = trace.process(100)
    fill(app, 1 * MS, HEAP, 4)
    app.reading(1 * SECOND, heap(4 * MIB), FILES)
    fill(app, 2 * SECOND, HEAP + 4 * MIB, 6)
    app.rss(3 * SECOND, 15 * MIB, 13 * MIB)
    report = memory(trace.write(tmp_path / "a.reel"))
    assert parts(report) == {"heap_live": 10 * MIB, "unknown": 3 * MIB, "file": 2 * MIB}
    assert warns(report, "moved by 9.0 MiB after the last reading")


def test_what_a_shutdown_frees_is_no_overhead(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, HEAP, 20 * MIB, "main")
    app.reading(1 * SECOND, heap(20 * MIB))
    app.free(2 * SECOND, HEAP)
    app.exit(3 * SECOND)
    path = trace.write(tmp_path / "a.reel")
    assert parts(memory(path)) == {"heap_live": 20 * MIB}
    assert headline(path) == "RSS rose by 20.0 MiB, which the heap explains"
    assert parts(memory(path, "--to=2500ms")) == {"heap_overhead": 20 * MIB}


def test_a_late_spike_is_no_shutdown_if_the_work_goes_on(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, HEAP, 20 * MIB, "main")
    app.reading(1 * SECOND, heap(20 * MIB))
    app.free(1050 * MS, HEAP)
    for step in range(1, 6):
        app.alloc(SECOND + step * 100 * MS, HEAP + step * KIB, KIB, "main")
        app.reading(SECOND + step * 100 * MS, heap(2 * MIB))
    app.exit(1550 * MS)
    assert memory(trace.write(tmp_path / "a.reel"))["rss_bytes"] == 2 * MIB


@pytest.mark.parametrize("exit_time, is_shutdown", [(2300 * MS, True), (4 * SECOND, False)])
@pytest.mark.parametrize("seen_by", ["reading", "rss"])
def test_figures_from_the_middle_of_a_shutdown_are_passed_over(tmp_path, seen_by, exit_time,
                                                               is_shutdown):
    trace = Trace()
    app = trace.process(100)
    fill(app, 1 * MS, HEAP, 20)
    app.reading(1 * SECOND, heap(20 * MIB))
    for step, time in enumerate((2000 * MS, 2100 * MS, 2200 * MS)):
        for index in range(128 if step < 2 else 0):
            app.free(time, HEAP + 8 * step * MIB + index * 64 * KIB)
        if seen_by == "reading":
            app.reading(time, heap(19 * MIB))
        else:
            app.rss(time, 19 * MIB, 19 * MIB)
    app.exit(exit_time)
    report = memory(trace.write(tmp_path / "a.reel"))
    if is_shutdown:
        assert parts(report) == {"heap_live": 20 * MIB} and report["measured_ns"] == SECOND
        assert not report["pins"] and not report["warnings"]
    else:
        assert parts(report) == {"heap_live": 4 * MIB, "heap_overhead": 15 * MIB}


@pytest.mark.parametrize("method", ["preload", "uprobe"])
def test_only_the_stacks_of_pthread_create_are_threads(tmp_path, method):
    trace = Trace(heap_method=method)
    app = trace.process(100)
    app.alloc(1 * MS, HEAP, 288, "main;spawn;pthread_create;allocate_dtv")
    for start in (STACKS, STACKS + MIB):
        app.alloc(2 * MS, start, MIB, "main;spawn" + ";pthread_create" * (method != "preload"),
                  kind="map")
        app.alloc(3 * MS, start + 4 * KIB, 16 * KIB, "run;guard", kind="map")
    app.alloc(4 * MS, STACKS + 2 * MIB, 2 * MIB, "main;fiber_pool", kind="map")
    app.reading(1 * SECOND, ("stacks", STACKS, 4 * MIB, 4 * MIB), threads=2)
    report = memory(trace.write(tmp_path / "a.reel"))
    assert report["ended_threads"] == 1
    assert [site["stacks"] for site in report["thread_stacks"]] == [2]
    assert [functions(site)[0] for site in report["mappings"]] == ["fiber_pool", "guard"]
    assert parts(report)["anonymous"] == 2 * MIB + 32 * KIB


def test_a_stack_whose_maker_sampling_hides_is_a_stack_but_no_ended_thread(tmp_path):
    trace = Trace(heap_method="preload", sample_interval=MIB)
    app = trace.process(100)
    app.alloc(1 * MS, STACKS, MIB, "main;spawn", kind="map")
    app.reading(1 * SECOND, ("stacks", STACKS, MIB, MIB))
    report = memory(trace.write(tmp_path / "a.reel"))
    assert report["ended_threads"] == 0 and report["thread_stacks"][0]["bytes"] == MIB


def test_merged_mappings_keep_what_they_held_and_have_a_note(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, MAPPED, 400 * MIB, "main;early", kind="map")
    app.reading(1 * SECOND, ("anonymous", MAPPED, 400 * MIB, 50 * MIB))
    app.alloc(2 * SECOND, MAPPED + 400 * MIB, 400 * MIB, "main;late", kind="map")
    app.reading(3 * SECOND, ("anonymous", MAPPED, 800 * MIB, 52 * MIB))
    app.reading(4 * SECOND, ("anonymous", MAPPED, 800 * MIB, 52 * MIB))
    path = trace.write(tmp_path / "a.reel")
    report = memory(path)
    assert [(functions(site)[0], site["bytes"]) for site in report["mappings"]] == \
        [("early", 50 * MIB), ("late", 2 * MIB)]
    assert warns(report, "merged mappings with their neighbours, so up to 52.0 MiB")
    assert not memory(path, "--to=1s")["warnings"]


def test_written_pages_of_files_and_static_data_are_anonymous_and_have_a_note(tmp_path):
    trace = Trace()
    app = trace.process(100)
    for record in [("begin", 0, 1), ("anonymous", MAPPED, 9 * MIB, 9 * MIB),
                   ("file", 0, 8 * MIB, 8 * MIB), ("end", 0, 2, 12 * MIB)]:
        app.region(1 * SECOND, *record)
    report = memory(trace.write(tmp_path / "a.reel"))
    assert parts(report) == {"anonymous": 12 * MIB, "file": 5 * MIB}
    assert warns(report, "12.0 MiB of the other mappings has no known caller: it is probably "
                         "static data")


def test_a_segment_that_two_processes_map_is_named_and_counts_once(tmp_path):
    trace = Trace()
    for pid in (100, 101):
        app = trace.process(pid)
        app.alloc(1 * SECOND, MAPPED, 8 * MIB, "main;attach", kind="map")
        app.reading(1 * SECOND, ("shared", MAPPED, 8 * MIB, 6 * MIB, 3 * MIB))
    [site] = memory(trace.write(tmp_path / "a.reel"))["shared_mappings"]
    assert (functions(site)[0], site["bytes"]) == ("attach", 6 * MIB)


@pytest.mark.parametrize("region, part", [(heap(9 * MIB), "unknown"),
                                          (("anonymous", MAPPED, 9 * MIB, 9 * MIB), "anonymous")])
def test_without_allocations_there_is_no_overhead_and_a_warning_if_it_matters(tmp_path, region,
                                                                              part):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, MAPPED, 9 * MIB, "main;map_table", kind="map")
    app.reading(1 * SECOND, region)
    trace.note(2 * SECOND, "no allocation was seen: the target made none")
    report = memory(trace.write(tmp_path / "a.reel"))
    assert parts(report) == {part: 9 * MIB}
    assert warns(report, "no allocation was seen") == (part == "unknown")


def test_a_heap_without_live_samples_has_a_bound_and_not_0_bytes(tmp_path):
    trace = Trace(sample_interval=512 * KIB)
    app = trace.process(100)
    app.alloc(1 * MS, HEAP, 64, "main")
    app.free(2 * MS, HEAP)
    app.reading(1 * SECOND, heap(40 * MIB))
    assert headline(trace.write(tmp_path / "a.reel")).endswith(
        "holds 40.0 MiB for less than 1.9 MiB of live blocks")


@pytest.mark.parametrize("resident, is_noise", [(20 * MIB, True), (30 * MIB, False)])
def test_sampling_noise_is_no_growth_beyond_the_blocks(tmp_path, resident, is_noise):
    trace = Trace(sample_interval=512 * KIB)
    app = trace.process(100, origin="attached")
    app.reading(1 * MS, heap(MIB))
    for index in range(28):
        app.alloc(1 * SECOND, HEAP + MIB + index * 512 * KIB, 64 * KIB, "main")
    app.reading(2 * SECOND, heap(resident))
    assert warns(memory(trace.write(tmp_path / "a.reel")), "being filled") != is_noise


def test_a_part_that_fell_is_in_the_headline_and_leaks_points_here(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, HEAP, 10 * MIB, "main")
    app.reading(1 * SECOND, heap(10 * MIB))
    app.free(2 * SECOND, HEAP)
    app.reading(3 * SECOND, heap(30 * MIB))
    path = trace.write(tmp_path / "a.reel")
    assert headline(path, "--from=1500ms").startswith(
        "RSS rose by 20.0 MiB: 30.0 MiB of allocator overhead and fragmentation, "
        "less 10.0 MiB of live heap;")
    assert "of live blocks; see 'reel memory'." in reel("leaks", path).stdout
    assert "reel memory" not in reel("leaks", path, "--to=1s").stdout + headline(path)


def test_what_is_unknown_in_workers_is_called_their_own_copies(tmp_path):
    trace = Trace()
    parent = trace.process(100)
    fill(parent, 1 * MS, HEAP, 12)
    for process in (parent, parent.fork(1 * SECOND, 101)):
        process.reading(2 * SECOND, heap(12 * MIB))
    path = trace.write(tmp_path / "a.reel")
    report = memory(path)
    assert parts(report) == {"heap_live": 12 * MIB, "unknown": 12 * MIB}
    assert len(report["warnings"]) == 1 and warns(report, "is probably the workers' own copies")
    assert not warns(memory(path, "--pid=101"), "own copies")


def test_an_untouched_block_hides_no_overhead(tmp_path):
    trace = Trace()
    app = trace.process(100)
    fill(app, 1 * MS, HEAP, 1)
    app.alloc(2 * MS, MAPPED + 16, 500 * MIB, "main;reserve")
    app.reading(1 * SECOND, heap(31 * MIB), ("anonymous", MAPPED, 501 * MIB, 2 * MIB))
    assert parts(memory(trace.write(tmp_path / "a.reel"))) == \
        {"heap_live": 3 * MIB, "heap_overhead": 30 * MIB}


def test_a_region_is_heap_from_its_first_block_until_a_mapping_takes_its_place(tmp_path):
    trace = Trace()
    app = trace.process(100)
    region = ("anonymous", MAPPED, 8 * MIB, 8 * MIB)
    app.alloc(1 * MS, MAPPED + 4 * MIB, 1024, "main")
    app.free(2 * MS, MAPPED + 4 * MIB)
    app.reading(1 * SECOND, region)
    app.alloc(2 * SECOND, MAPPED, 8 * MIB, "main;map_table", kind="map")
    app.reading(3 * SECOND, region)
    path = trace.write(tmp_path / "a.reel")
    assert parts(memory(path, "--to=1s")) == {"heap_overhead": 8 * MIB}
    assert parts(memory(path)) == {"anonymous": 8 * MIB}


def test_an_old_heap_is_unknown_until_blocks_replace_it_and_its_growth_is_doubted(tmp_path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    app.rss(1 * MS, 90 * MIB, 20 * MIB)
    app.reading(2 * MS, heap(20 * MIB))
    fill(app, 1 * SECOND, HEAP + MIB, 15)
    app.reading(2 * SECOND, heap(20 * MIB))
    app.reading(4 * SECOND, heap(40 * MIB))
    path = trace.write(tmp_path / "a.reel")
    assert parts(memory(path, "--to=3s")) == {"heap_live": 15 * MIB, "unknown": 5 * MIB}
    assert headline(path, "--to=3s") == "RSS stayed at 20.0 MiB"
    report = memory(path)
    assert parts(report)["heap_overhead"] == 20 * MIB and not report["pins"]
    assert warns(report, "being filled")
    assert headline(path) == \
        "RSS rose by 20.0 MiB: 20.0 MiB of allocator overhead and fragmentation"


@pytest.mark.parametrize("shuts_down", [False, True])
def test_only_the_last_workers_count_and_their_shared_pages_once(tmp_path, shuts_down):
    trace = Trace()
    parent = trace.process(100)
    fill(parent, 1 * MS, HEAP, 12)
    for second in range(1, 6):
        workers = [parent.fork(second * SECOND, 10 * second + index) for index in range(3)]
        time = second * SECOND + 100 * MS
        shared = (heap(12 * MIB, 3 * MIB), ("shared", 0, 8 * MIB, 8 * MIB, 2 * MIB))
        parent.reading(time, *shared)
        for worker in workers:
            fill(worker, time, ARENA, 1)
            worker.reading(time, *shared, ("arena", ARENA, MIB, MIB))
        for worker in workers if second < 5 or shuts_down else []:
            worker.exit(time + 100 * MS)
    if shuts_down:
        parent.exit(5300 * MS)
    path = trace.write(tmp_path / "a.reel")
    report = memory(path)
    assert report["processes"] == 4
    assert parts(report) == {"heap_live": 15 * MIB, "shared": 8 * MIB}
    assert parts(memory(path, "--to=4500ms")) == {"heap_live": 12 * MIB, "shared": 8 * MIB}
    assert parts(memory(path, "--pid=50")) == \
        {"heap_live": MIB, "shared": 8 * MIB, "unknown": 12 * MIB}


def test_a_program_that_an_exec_replaced_does_not_count(tmp_path):
    trace = Trace()
    shell = trace.process(100, "sh")
    shell.reading(1 * SECOND, heap(9 * MIB))
    shell.exec(1100 * MS, "app").reading(1200 * MS, FILES)
    path = trace.write(tmp_path / "a.reel")
    assert parts(memory(path)) == {"file": 2 * MIB}
    assert headline(path, "--from=1050ms").startswith("RSS fell by 7.0 MiB")


def test_a_window_within_damage_has_no_change(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x1000, 100, "main;early")
    for second in range(3):
        app.rss(second * SECOND + MS, (second + 1) << 20)
        trace.checkpoint((second + 1) * SECOND)
    data = trace.write(tmp_path / "a.reel").read_bytes()
    second = [piece for piece in pieces(data) if piece[4] == reference_reader.EVENTS][1]
    (tmp_path / "a.reel").write_bytes(data.replace(second, flipped(second, 0.99)))
    query = ["memory", tmp_path / "a.reel", "--from", "1200ms", "--to"]
    assert reel_json(*query, "1800ms")["rss_change"] is None
    assert "RSS was 1.0 MiB before the gap" in reel(*query, "1800ms").stdout
    assert reel_json(*query, "2500ms")["rss_change"] == 2 << 20
