"""When reports say that RSS has outgrown the recorded memory, from written traces."""
import pytest

from support.harness import reel, reel_json
from support.written_trace import MS, Trace

MIB = 1 << 20
ALARM = "this report misses much of the memory"


def grow(process, time, mib):
    process.rss(time * MS, (mib + 500) * MIB, mib * MIB, (mib + 10) * MIB)


def begin(origin="exec", **header):
    trace = Trace(**header)
    process = trace.process(100, origin=origin)
    process.alloc(MS, 0x1000, MIB - 32, "main;small")
    return trace, process


def alarm(trace, *options):
    return "".join(text for text in reel_json("leaks", trace, *options)["warnings"]
                   if ALARM in text)


@pytest.fixture
def hidden(tmp_path):
    trace, process = begin()
    grow(process, 2, 3)
    grow(process, 5, 100)
    grow(process, 9, 4)
    trace.process(200).alloc(10 * MS, 0x1000, 500 * MIB, "main;large")
    return trace.write(tmp_path / "a.reel")


def test_it_names_the_process_and_the_figures(hidden):
    assert ("of pid 100 app: its anonymous RSS had grown by 100 MiB at 5.0 ms, and its recorded "
            "heap and mappings account for at most 1.0 MiB. It may belong") in alarm(hidden)


@pytest.mark.parametrize("command", [
    "leaks", "leaks --json", "top --of=peak", "top --of=allocated --json", "folded --json",
    "timeline", "timeline --json", "flame -o -", "report -o -"])
def test_every_report_on_the_heap_says_it(hidden, command):
    result = reel(*command.split(), hidden)
    assert ALARM in result.stdout and result.stderr.count(ALARM) == 1


def test_so_do_a_comparison_and_the_formats_without_a_place_for_it(hidden, tmp_path):
    assert ALARM in reel("diff", hidden, hidden).stdout
    assert ALARM in reel("folded", hidden).stderr
    assert ALARM in reel("export", hidden, "--format=pprof", "-o", tmp_path / "out").stderr


@pytest.mark.parametrize("options", ["--pid=200", "--to=4ms", "--from=6ms", "--space=mmap"])
def test_a_report_on_something_else_does_not(hidden, options):
    assert not alarm(hidden, options)


def test_the_worst_of_several_is_named(tmp_path):
    trace, process = begin()
    for pid, mib in (101, 50), (102, 90), (103, 5):
        grow(trace.process(pid), 2, mib)
    assert "pid 102 app (and of 1 other process;" in alarm(trace.write(tmp_path / "a.reel"))


def test_lost_events_are_named_as_the_cause(tmp_path):
    trace, process = begin()
    grow(process, 2, 100)
    trace.loss(MS, 3 * MS, 1000)
    assert "events that were lost" in alarm(trace.write(tmp_path / "a.reel"))


@pytest.mark.parametrize("kind, size, bound", [
    ("alloc", 5, 20), ("map", 5, 15), ("alloc", 101, 272), ("map", 100, 136)])
@pytest.mark.parametrize("beyond", [0, 1])
def test_memory_counts_before_its_call_and_after_its_release(tmp_path, kind, size, bound, beyond):
    trace, process = begin()
    grow(process, 2, bound)
    for time in 3, 5:
        process.alloc(time * MS, 1 << 32, size * MIB - 32 * (kind == "alloc"), "main;big", kind)
        process.free(time * MS, 1 << 32, size * MIB, "free" if kind == "alloc" else "unmap")
    grow(process, 6, bound + beyond)
    assert bool(alarm(trace.write(tmp_path / "a.reel"))) == beyond


@pytest.mark.parametrize("kind, mib, expected", [
    ("map", 100, True), ("alloc", 100, False), ("map", 9, False), ("map", 500, False)])
def test_a_note_says_when_the_memory_is_in_mappings(tmp_path, kind, mib, expected):
    trace, process = begin()
    process.alloc(2 * MS, 1 << 32, 100 * MIB, "main;big", kind)
    grow(process, 3, mib)
    path = trace.write(tmp_path / "a.reel")
    note = (f"note: the heap is the lesser part of the memory of pid 100 app: its anonymous RSS "
            f"had grown by {mib} MiB at 3.0 ms, and its heap accounts for at most 1.0 MiB.")
    output = reel("leaks", path).stdout
    assert (note in output) == ("--space mmap" in output) == expected
    assert "lesser part" not in reel("leaks", path, "--space=mmap").stdout


@pytest.mark.parametrize("origin", ["fork", "attached"])
@pytest.mark.parametrize("later, expected", [(505, False), (600, True)])
def test_what_a_process_began_with_does_not_count(tmp_path, origin, later, expected):
    trace, process = begin(origin)
    grow(process, 2, 500)
    grow(process, 3, later)
    assert ("grown by 100 MiB" in alarm(trace.write(tmp_path / "a.reel"))) == expected


def test_nor_does_what_was_freed_before_a_cut(tmp_path):
    trace, process = begin()
    process.alloc(2 * MS, 1 << 32, 100 * MIB, "main;big")
    process.free(3 * MS, 1 << 32)
    grow(process, 5, 100)
    grow(process, 6, 101)
    reel("cut", trace.write(tmp_path / "a.reel"), "--from=4ms", "-o", tmp_path / "b.reel")
    assert not alarm(tmp_path / "b.reel")


def test_a_shell_is_not_blamed_for_the_loading_of_the_program_that_it_becomes(tmp_path):
    trace, process = begin()
    grow(process, 2, 20)
    process.exec(3 * MS, "next").alloc(3 * MS, 0x1000, 100 * MIB, "main;big")
    grow(process, 4, 100)
    assert not alarm(trace.write(tmp_path / "a.reel"))


@pytest.mark.parametrize("kind, expected", [(1, False), (0, True)], ids=["file", "jit"])
def test_large_libraries_have_data_to_relocate(tmp_path, kind, expected):
    trace, process = begin()
    module = trace.row("module", kind, trace.string("libLLVM.so"), 0, 0)
    trace.row("mapping", 0, 1 << 32, 160 * MIB, 0, 0, process.image, module)
    grow(process, 2, 20)
    assert bool(alarm(trace.write(tmp_path / "a.reel"))) == expected


def test_coarse_sampling_may_keep_no_block_of_a_large_heap(tmp_path):
    trace = Trace(sample_interval=16 * MIB)
    grow(trace.process(100), 2, 100)
    assert not alarm(trace.write(tmp_path / "a.reel"))


def test_a_trace_without_the_anonymous_part_raises_none(tmp_path):
    trace, process = begin()
    process.rss(2 * MS, 500 * MIB)
    assert not alarm(trace.write(tmp_path / "a.reel"))
