"""Each kind of evidence behind a trend, on written traces. The corpus tries them at random."""
import random

import pytest

from support.harness import reel, reel_json
from support.verdicts import addresses, findings, steps, trends
from support.written_trace import MS, SECOND, Trace

END = 10 * SECOND
HOUR = 3600 * SECOND
MIB = 1 << 20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


@pytest.mark.parametrize("way", ["realloc", "new and delete"])
def test_a_container_that_is_replaced_grows_and_keeps_its_age(path, way):
    trace = Trace()
    app = trace.process(100)
    app.alloc(0, address := next(addresses), size := 1000, "main;append")
    for step, time in steps():
        if step * 500 > size:
            old, address, size = address, next(addresses), 2 * size
            caller = f"main;caller_{step % 3};append"
            if way == "realloc":
                app.realloc(time, old, address, size, caller)
            else:
                app.alloc(time, address, size, caller)
                app.free(time + MS, old)
    [finding] = findings(trace.write(path, END), "--older-than", "9s")
    assert (finding["trend"], finding["bytes"], finding["oldest_age_ns"]) == \
        ("growing", 128_000, END)
    assert finding["reason"] == "a block keeps being replaced by a larger one"
    assert finding["bytes_per_second"] == pytest.approx(10_000, rel=0.15)


def test_a_block_of_another_function_does_not_take_the_age(path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(0, 0x1000, 100, "main;old")
    app.alloc(SECOND, 0x2000, 200, "main;new")
    app.free(SECOND, 0x1000)
    assert findings(trace.write(path, END))[0]["oldest_age_ns"] == END - SECOND


@pytest.mark.parametrize("exits", [True, False])
def test_growth_that_only_the_shutdown_frees(path, exits):
    trace = Trace()
    app = trace.process(100)
    kept = []
    for _, time in steps():
        kept.append(next(addresses))
        app.alloc(time, kept[-1], 1000, "main;register")
    for address in kept:
        app.free(END, address)
    if exits:
        app.exit(END + 200 * MS)
    report = reel_json("leaks", trace.write(path, END + 200 * MS))
    assert (report["bytes"], report["sites"]) == (0, [])
    if not exits:
        assert report["findings"] == []
        return
    [finding] = report["findings"]
    assert (finding["trend"], finding["reason"]) == \
        ("growing", "it grew until the shutdown freed it")
    assert finding["freed_at_shutdown_bytes"] == pytest.approx(200_000, rel=0.05)
    assert "until the shutdown freed it (" in reel("leaks", path).stdout.splitlines()[0]
    assert reel("folded", path, "--of=growing").stdout.startswith("main;register 19")


@pytest.mark.parametrize("reuse", ["address", "none, freed first", "none, allocated first"])
def test_a_full_cache_is_no_growth_after_an_attach(path, reuse):
    trace = Trace()
    app = trace.process(100, origin="attached")
    for step, time in steps():
        old = 0x1000 * (step + 1)
        if reuse == "none, allocated first":
            app.alloc(time, next(addresses), 4000, "main;cache_put")
        app.free(time + 1, old)
        if reuse != "none, allocated first":
            app.alloc(time + 2, old if reuse == "address" else next(addresses), 4000,
                      "main;cache_put")
        app.alloc(time + 5000, next(addresses), 10, "main;leak")
    assert trends(trace.write(path, END)) == [("leak", "growing"), ("cache_put", "unknown")]
    assert findings(path)[1]["reason"].startswith("it replaces blocks from before the recording")


def test_a_leak_may_take_the_addresses_of_blocks_that_were_in_flight_at_the_attach(path):
    trace = Trace()
    app = trace.process(100, origin="attached")
    for step in range(200):
        app.free(0, 0x1000 * (step + 1))
    for step, time in steps():
        app.alloc(time, 0x1000 * (step + 1), 10, "main;leak")
    assert trends(trace.write(path, END)) == [("leak", "growing")]


@pytest.mark.parametrize("leaks", [False, True])
def test_sampled_growth_after_an_attach_must_show_in_the_rss(path, leaks):
    trace = Trace(sample_interval=MIB)
    app = trace.process(100, origin="attached")
    app.reading(0, ("break", 1 << 20, 500 * MIB, 500 * MIB))
    for step, time in steps():
        resident = (500 + leaks * step) * MIB
        app.rss(time, resident, resident, resident)
        if step % 5 == 0:
            app.alloc(time, (step + 1) << 20, 4000, "main;cache_put")
        if leaks:
            app.alloc(time, next(addresses), 100, "main;leak")
    assert trends(trace.write(path, END)) == \
        [("leak", "growing")] * leaks + [("cache_put", "unknown")]


def test_a_missing_file_is_not_a_fall(path):
    trace = Trace()
    app = trace.process(100)
    live, sizes = {}, []
    for step, time in steps():
        if step in (110, 150):
            trace.flush(time)
            sizes.append(len(trace.write(path, finish=False).read_bytes()))
            for address, (born, stack) in live.items():
                app.alloc(born, address, 100, stack, live=True)
            trace.checkpoint(time)
        if live.pop((step - 20 << 8) + 1, None):
            app.free(time, (step - 20 << 8) + 1)
        for address, stack in ((step << 8) + 1, "main;queue"), ((step << 8) + 2, "main;leak"):
            live[address] = time, stack
            app.alloc(time, address, 100, stack)
    whole = trace.write(path, END).read_bytes()
    path.write_bytes(whole[:sizes[0]] + whole[sizes[1]:])
    assert reel_json("info", path)["gaps"]
    assert trends(path) == [("leak", "growing"), ("queue", "stable")]
    assert findings(path)[0]["bytes_per_second"] == pytest.approx(2000, rel=0.1)


def test_a_few_lost_events_leave_a_clear_leak_growing_and_many_leave_it_unknown(path):
    for lost, trend in (1, "growing"), (1000, "unknown"):
        trace = Trace()
        app = trace.process(100)
        for step, time in steps(number=2000):
            app.alloc(time, next(addresses), 100, "main;leak")
            if step % 40 == 39:
                trace.loss(time - MS, time, lost)
        assert trends(trace.write(path, END)) == [("leak", trend)]


def test_the_ages_in_a_flight_recorders_checkpoint_count(path):
    trace = Trace()
    app = trace.process(100)
    for hour in range(72):
        app.alloc(hour * HOUR + SECOND, next(addresses), 36_000, "main;hourly_job", live=True)
        app.alloc(hour * MS, next(addresses), 50_000, "main;load_settings", live=True)
    trace.checkpoint(72 * HOUR)
    assert trends(trace.write(path, 72 * HOUR + 600 * SECOND)) == \
        [("hourly_job", "growing"), ("load_settings", "stable")]
    assert findings(path)[0]["bytes_per_second"] == pytest.approx(10, rel=0.05)


def test_few_samples_are_unknown_and_say_what_would_settle_it(path):
    trace = Trace(sample_interval=MIB)
    app = trace.process(100)
    for time in SECOND, 2 * SECOND:
        app.alloc(time, next(addresses), 100, "main;rare")
    [finding] = findings(trace.write(path, END))
    assert (finding["trend"], finding["reason"]) == \
        ("unknown", "only 2 samples; record for longer or with a smaller --sample")


def test_margins_cover_the_truth_for_sites_with_few_samples(path):
    chance = random.Random(1)
    trace = Trace(sample_interval=MIB)
    app = trace.process(100)
    means = [0.2, 1, 2, 3, 4, 5, 7, 10, 20, 40]
    for mean in means:
        for site in range(1000):
            at = 0
            while (at := at + chance.expovariate(1)) < mean:
                app.alloc(1, next(addresses), 64, [f"mean {mean}", f"site {site}"])
    sites = reel_json("leaks", trace.write(path))["sites"]
    for mean in means:
        covered = [abs(site["bytes"] - mean * MIB) <= site["error"] for site in sites
                   if site["stack"][1]["function"] == f"mean {mean}"]
        assert sum(covered) >= 0.95 * len(covered) > 100, mean
