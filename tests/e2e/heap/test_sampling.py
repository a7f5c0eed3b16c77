"""Sampling is unbiased by bytes, and sends only the frees of the blocks that it kept."""
from support.harness import reel_json
from support.heap import each_path, record_heap
from support.reports import by_function, leaks, site_of
from support.targets import built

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
