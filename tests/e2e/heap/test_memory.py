"""`reel memory` on real programs, against the kernel's own figures."""
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import RECORD, reel, reel_json
from support.heap import each_outside_path, each_path
from support.needs import WITHOUT_CAPABILITIES
from support.processes import attached, finish, read_message, resume, started, wait_until
from support.reports import OWN_NAMES, functions
from support.targets import built

KIB, MIB = 1 << 10, 1 << 20
JEMALLOC = {**os.environ, "LD_PRELOAD": "libjemalloc.so.2"}


def kernel_figure(pid, key="Rss", named=""):
    """The sum over the process's mappings with that in their name, but for Reel's own."""
    total, counts = 0, False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        if not line[0].isupper():
            counts = named in line and "/memfd:reel-" not in line
        elif counts and line.startswith(f"{key}:"):
            total += int(line.split()[1]) * KIB
    return total


def memory(*arguments):
    report = reel_json("memory", *arguments, OWN_NAMES)
    assert sum(part["bytes"] for part in report["parts"].values()) == report["rss_bytes"]
    return report


def size(report, part):
    return report["parts"][part]["bytes"]


def near(amount, margin=MIB):
    return pytest.approx(amount, abs=margin)


def wait_for_reading(*files):
    wait_until(lambda: '"running_threads": 1' in reel("memory", *files, "--json",
                                                      status=None).stdout, "it has been read")


@contextmanager
def at_work(trace, way, *options, prefix=(), **more):
    """Gives the pid of a launched target that has done its work, and then ends the recording."""
    with started(*prefix, RECORD, "-o", trace, *options, "--", built("residents"), way,
                 **more) as recorder:
        pid = int(recorder.stdout.readline())
        resume(recorder)
        assert recorder.stdout.readline() == "0\n"
        yield pid
        recorder.send_signal(signal.SIGTERM)
        # The target lives until its input is closed, and so is there for the last reading.
        read_message(recorder, "wrote ")
        finish(recorder)


def run_attached(trace, via, way):
    """Returns the report, and the kernel's RSS before and after the work."""
    with started(built("residents"), way) as target:
        target.stdout.readline()
        with attached(trace, target.pid, "--via", via, "--buffer-size=64M") as recorder:
            wait_for_reading(trace)
            before = kernel_figure(target.pid)
            resume(target)
            assert target.stdout.readline() == "0\n"
            after = kernel_figure(target.pid)
            recorder.send_signal(signal.SIGTERM)
            finish(recorder)
    return memory(trace), before, after


def assert_pinned(report):
    assert size(report, "heap_live") == near(75 * KIB, 8 * KIB)
    assert size(report, "heap_overhead") == near(117 * MIB)
    pin = report["pins"][0]
    assert functions(pin)[0] == "remember_request"
    assert pin["blocks"] == 1200 and pin["bytes"] == near(117 * MIB)


@each_path
def test_fragmented_arenas_are_overhead_and_their_pins_are_named(tmp_path, via):
    with at_work(tmp_path / "a.reel", "arenas", "--via", via) as pid:
        rss = kernel_figure(pid)
    report = memory(tmp_path / "a.reel")
    assert report["rss_bytes"] == near(rss)
    assert_pinned(report)


def test_it_takes_no_privileges(tmp_path):
    with at_work(tmp_path / "a.reel", "arenas", prefix=WITHOUT_CAPABILITIES):
        pass
    assert_pinned(memory(tmp_path / "a.reel"))


@each_outside_path
def test_arenas_that_come_after_an_attach_are_explained(tmp_path, via):
    report, before, after = run_attached(tmp_path / "a.reel", via, "arenas")
    assert report["rss_bytes"] == near(after) and report["rss_change"] == near(after - before)
    assert_pinned(report)


def test_a_sampled_heap_has_its_overhead_and_says_why_it_has_no_pins(tmp_path):
    with at_work(tmp_path / "a.reel", "arenas", "--sample=64K"):
        pass
    report = memory(tmp_path / "a.reel")
    assert size(report, "heap_overhead") == near(117 * MIB, 3 * MIB) and not report["pins"]
    assert any("cannot be named" in warning for warning in report["warnings"])


@pytest.mark.parametrize("environment", [None, JEMALLOC], ids=["glibc", "jemalloc"])
def test_a_large_block_among_many_small_ones_is_live_heap(tmp_path, environment):
    with at_work(tmp_path / "a.reel", "large", env=environment) as pid:
        rss = kernel_figure(pid)
        assert bool(kernel_figure(pid, named="libjemalloc")) == bool(environment)
    report = memory(tmp_path / "a.reel")
    assert report["rss_bytes"] == near(rss)
    assert size(report, "heap_live") == near(48 * MIB + 40000 * 1000)
    assert "which the heap explains" in reel("memory", tmp_path / "a.reel").stdout


@each_path
def test_threads_that_nobody_joins_are_named(tmp_path, via):
    trace = tmp_path / "a.reel"
    with at_work(trace, "threads", "--via", via) as pid:
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/task")) == 1, "the threads have ended")
        anonymous = kernel_figure(pid, "Anonymous")
    report = memory(trace)
    assert size(report, "stacks") == near(anonymous, 3 * MIB) and anonymous > 12 * MIB
    site = report["thread_stacks"][0]
    assert "forget_threads" in functions(site)
    assert site["stacks"] == 2000 and site["bytes"] == near(size(report, "stacks"))
    assert (report["running_threads"], report["ended_threads"]) == (1, 2000)


@each_path
def test_a_mapping_counts_as_far_as_it_is_touched(tmp_path, via):
    with at_work(tmp_path / "a.reel", "mapping", "--via", via):
        pass
    report = memory(tmp_path / "a.reel")
    site = report["mappings"][0]
    assert functions(site)[0] == "touch_table" and site["size"] == 256 * MIB
    assert site["bytes"] == near(40 * MIB, 3 * MIB)
    assert size(report, "anonymous") == near(site["bytes"])


@each_path
def test_files_shared_memory_and_fibers_are_named_for_what_they_are(tmp_path, via):
    with at_work(tmp_path / "a.reel", "kinds", "--via", via, cwd=tmp_path):
        pass
    report = memory(tmp_path / "a.reel")

    def sites(key):
        return {functions(site)[0]: round(site["bytes"] / MIB) for site in report[key]}

    assert sites("mappings") == {"write_file_privately": 24, "make_fiber": 4}
    assert sites("file_mappings") == {"read_file": 12}
    assert sites("shared_mappings") == {"map_several_kinds": 8}
    assert report["ended_threads"] == 0 and not report["thread_stacks"]
    assert not report["warnings"]


def test_pages_that_workers_share_count_once(tmp_path):
    trace = tmp_path / "a.reel"
    with at_work(trace, "prefork", cwd=tmp_path) as pid:
        workers = [int(one) for one in (tmp_path / "workers").read_text().split()]
        assert len(workers) == 8 and all(kernel_figure(one) > 48 * MIB for one in workers)
        proportional = sum(kernel_figure(one, "Pss") for one in [pid, *workers])
    report = memory(trace)
    assert report["processes"] == 9 and report["rss_bytes"] == near(proportional, 3 * MIB)
    assert size(report, "shared") == near(16 * MIB, 64 * KIB)
    assert size(report, "heap_live") == near(32 * MIB + 8 * 2 * MIB, 64 * KIB)

    alone = memory(trace, "--pid", workers[0])
    assert size(alone, "heap_live") == near(2 * MIB, 64 * KIB)
    assert size(alone, "unknown") == near(32 * MIB) and size(alone, "shared") == 16 * MIB


@each_outside_path
def test_a_full_cache_that_turns_over_after_an_attach_is_no_growth(tmp_path, via):
    report, before, after = run_attached(tmp_path / "a.reel", via, "cache")
    assert after == near(before) and report["rss_change"] == near(0)
    assert size(report, "heap_live") == near(40000 * 1000, 64 * KIB)
    assert report["parts"]["unknown"]["change"] == near(-40000 * 1000)
    assert size(report, "heap_overhead") == near(0)


def test_the_last_files_of_a_rotation_answer_without_the_first(tmp_path):
    with at_work(tmp_path / "a.reel", "large", "--rotate=4K"):
        wait_until(lambda: len(list(tmp_path.glob("a*.reel"))) > 2, "the trace has rotated twice")
    # The last reading may begin in one file and end in the next.
    report = memory(*sorted(tmp_path.iterdir(), key=lambda path: (len(path.name), path.name))[-2:])
    assert report["from_ns"] > 0 and size(report, "heap_live") == near(48 * MIB + 40000 * 1000)
    assert size(report, "file") > 0
