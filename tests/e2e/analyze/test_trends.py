"""Each kind of evidence behind a trend, on written traces. The corpus tries them at random."""
import random

import pytest

from support.harness import reel, reel_json
from support.verdicts import addresses, findings, service, steps, trends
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


@pytest.mark.parametrize("window", ["", "--from 6s"])
@pytest.mark.parametrize("node_size", [8, 48, 250])
def test_a_shutdown_that_frees_the_nodes_and_not_their_values(path, window, node_size):
    trace = Trace()
    app = trace.process(100)
    nodes = []
    for _, time in steps():
        nodes.append(next(addresses))
        app.alloc(time, nodes[-1], node_size, "main;register")
        app.alloc(time, next(addresses), 300, "main;register")
    for address in nodes:
        app.free(END, address)
    app.exit(END + 10 * MS)
    [finding] = findings(trace.write(path, END + 10 * MS), *window.split())
    assert (finding["trend"], finding["freed_at_shutdown_bytes"]) == ("growing", 0)
    assert finding["bytes_per_second"] == pytest.approx(20 * (300 + node_size), rel=0.1)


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


def test_samples_that_turn_over_may_rise_a_little_without_a_fall(path):
    """200 go and 225 come, which is a difference of 1.2 standard deviations."""
    trace = Trace(sample_interval=MIB)
    app = trace.process(100)
    queue = [next(addresses) for _ in range(400)]
    for address in queue:
        app.alloc(0, address, 9000, "main;cache_put")
    for step, time in steps():
        app.free(time, queue.pop(0))
        for _ in range(1 + (step % 8 == 0)):
            queue.append(next(addresses))
            app.alloc(time, queue[-1], 9000, "main;cache_put")
    assert trends(trace.write(path, END)) == [("cache_put", "unknown")]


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


def load_then_idle(path, busy, traffic, frees_at_exit=False):
    """The process leaks 20,000 B/s for a share of its life, and allocates once more as it exits."""
    trace = Trace()
    app = trace.process(100)
    kept = []
    for _, time in steps(int(busy * END), int(busy * 200)):
        kept.append(next(addresses))
        app.alloc(time, kept[-1], 1000, "main;leak")
        for _ in range(traffic):
            app.alloc(time, 0x10, 500, "main;parse")
            app.free(time, 0x10)
    for address in kept if frees_at_exit else ():
        app.free(END, address)
    app.alloc(END, 0x20, 10, "main;say_goodbye")
    app.exit(END)
    return trace.write(path, END)


@pytest.mark.parametrize("busy, traffic, trend, reason, status", [
    (0.85, 0, "growing", "it grew until the process went idle", 1),
    (0.6, 3, "growing", "it grew until the process went idle", 1),
    (0.4, 3, "unknown", "it rose until the process went idle near 3.8 s", 3),
    (0.4, 0, "stable", "it did not rise", 0), (0.15, 3, "stable", "it did not rise", 0)])
def test_an_idle_end_is_no_plateau(path, busy, traffic, trend, reason, status):
    finding = findings(load_then_idle(path, busy, traffic))[0]
    assert (finding["function"], finding["trend"]) == ("leak", trend)
    assert finding["reason"].startswith(reason)
    if trend == "growing":
        assert finding["bytes_per_second"] == pytest.approx(20_000, rel=0.1)
    reel("leaks", path, "--fail-on=growing", status=status)


def test_growth_that_a_shutdown_frees_after_an_idle_time(path):
    finding = findings(load_then_idle(path, 0.7, 3, frees_at_exit=True))[0]
    assert (finding["function"], finding["reason"], finding["freed_at_shutdown_bytes"]) == \
        ("leak", "it grew until the shutdown freed it", 140_000)


def test_growth_that_is_in_doubt_is_no_fix_in_a_diff_and_a_baseline_excuses_it(path, tmp_path):
    old = service(tmp_path / "old.reel", ["main;leak"], length=5 * SECOND)
    load_then_idle(path, 0.4, 3)
    assert "before and unknown after" in reel("diff", old, path).stdout
    reel("leaks", path, "--fail-on=growing", "--baseline", path)


@pytest.mark.parametrize("evicts", ["oldest", "at random"])
@pytest.mark.parametrize("slots", [20, 100, 250])
@pytest.mark.parametrize("busy", [0.4, 0.6, 0.75, 0.85])
def test_a_cache_is_no_growth_when_the_load_stops_evicting(path, evicts, slots, busy):
    chance = random.Random(1)
    trace = Trace()
    app = trace.process(100)
    for step, time in steps(int(busy * END), 1000):
        slot = step % slots if step < slots or evicts == "oldest" else chance.randrange(slots)
        if step >= slots:
            app.free(time, slot + 1 << 12)
        app.alloc(time, slot + 1 << 12, 1000, "main;cache_put")
    assert trends(trace.write(path, END)) == [("cache_put", "stable")]


def test_a_backlog_that_drains_when_the_load_ends_is_no_growth(path):
    trace = Trace()
    app = trace.process(100)
    for step, time in steps(7 * SECOND):
        app.alloc(time, 0x1000 * (step + 1), 1000, "main;enqueue")
    for step, time in steps(SECOND):
        app.free(7 * SECOND + time, 0x1000 * (step + 1))
    app.exit(END)
    assert findings(trace.write(path, END)) == []


def test_what_is_allocated_at_the_exit_is_no_suspect(path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(0, next(addresses), MIB, "main;load")
    app.alloc(END - MS, next(addresses), 100_000, "main;say_goodbye")
    app.alloc(END - 2 * SECOND, next(addresses), 6, "main;trifle")
    app.exit(END)
    assert trends(trace.write(path, END))[0] == ("load", "stable")
    assert "no growth was found" in reel("leaks", path).stdout


def test_a_masters_old_block_does_not_thin_a_workers_rate(path):
    trace = Trace()
    master = trace.process(100)
    master.alloc(0, next(addresses), 100, "main;remember")
    worker = master.fork(90 * SECOND, 101)
    for _, time in steps():
        worker.alloc(90 * SECOND + time, next(addresses), 100, "main;remember")
    assert findings(trace.write(path, 100 * SECOND))[0]["bytes_per_second"] == \
        pytest.approx(2000, rel=0.05)


def test_a_launched_masters_samples_do_not_vouch_for_a_workers_cache(path):
    trace = Trace(sample_interval=MIB // 2)
    master = trace.process(100)
    for time in range(3):
        master.alloc(time, next(addresses), 1000, "main;cache_put")
    worker = master.fork(MS, 101)
    for _, time in steps(number=40):
        worker.rss(2 * MS + time, 40 * MIB, 30 * MIB, 30 * MIB)
        worker.alloc(2 * MS + time, next(addresses), 1000, "main;cache_put")
    assert trends(trace.write(path, END)) == [("cache_put", "unknown")]
