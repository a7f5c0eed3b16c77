"""The resident size, which every recording of named processes has."""
import time

from support.harness import RECORD, reel_json
from support.heap import each_path
from support.needs import needs_root
from support.processes import attached, finish, resume, started, wait_until
from support.reports import replay
from support.targets import built

MIB = 1 << 20


def sizes(trace):
    return [event["bytes"] for event in replay(trace, "--event=rss")]


@each_path
def test_live_bytes_and_rss_far_apart_are_on_one_timeline(tmp_path, via):
    trace = tmp_path / "trace.reel"

    def points():
        return reel_json("timeline", trace, status=None)["points"]

    with started(RECORD, "-o", trace, "--via", via, "--", built("resident")) as recorder:
        wait_until(lambda: sizes(trace) and any(
            point["live_bytes"] >= 64 * MIB and 0 < (point["rss_bytes"] or 0) < 8 * MIB
            for point in points()), "the heap is large and not resident")
        resume(recorder)
        wait_until(lambda: any(
            point["live_bytes"] < MIB and 32 * MIB <= (point["rss_bytes"] or 0) < 40 * MIB
            for point in points()), "the heap is resident and free")
        resume(recorder)
        finish(recorder)


@needs_root
def test_a_size_that_stays_the_same_is_what_the_kernel_says_and_is_seldom_written(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("counted"), "wait") as target:
        target.stdout.readline()
        began = time.monotonic()
        with attached(trace, target.pid, "--counters=cs", "-d", "1s") as recorder:
            finish(recorder)
        with open(f"/proc/{target.pid}/status") as status:
            [kib] = [int(line.split()[1]) for line in status if line.startswith("VmRSS")]
    assert sizes(trace)[-1] == kib << 10
    assert len(sizes(trace)) <= 2 + (time.monotonic() - began) / 5
