"""--merge: what grows in a fleet, and which hosts and labels stand out."""
import random
import subprocess
from collections import Counter
from statistics import median

import pytest

from support import fleet_corpus
from support.fleets import findings, host_trace, merged, write_host
from support.harness import RECORD, reel
from support.needs import IS_THOROUGH
from support.reports import leaks
from support.targets import built
from support.written_trace import SECOND

INTERVAL = 1 << 16


def test_seeded_fleets(tmp_path):
    outcomes = [outcome for seed in range(2000, 2100 if IS_THOROUGH else 2004)
                for outcome in fleet_corpus.score(tmp_path, seed)]
    bounded = [outcome for outcome in outcomes if outcome.shape in fleet_corpus.FLEET_BOUNDED]
    trends = Counter(outcome.finding["trend"] for outcome in bounded)
    leaking = [outcome for outcome in outcomes
               if outcome.shape in fleet_corpus.FLEET_LEAKS and outcome.samples >= 32]
    ratios = [outcome.finding["bytes_per_second"] / outcome.true_rate for outcome in leaking
              if outcome.finding["trend"] == "growing"]
    print(f"bounded: {trends}; of {len(leaking)} leaks, {len(ratios)} grow, at a median of "
          f"{median(ratios):.2f} of the true rate")
    assert trends["growing"] <= len(bounded) // 100
    assert len(ratios) >= 0.9 * len(leaking) > 0
    assert median(ratios) == pytest.approx(1, abs=0.1)


def test_a_leak_too_slow_for_one_sampled_recording_shows_in_many(tmp_path):
    """Each leaking one has about 5 samples of each function; the other version has no leak."""
    versions = ["2.1"] * 64 + ["2.0"] * 16
    paths = [tmp_path / f"{number}.reel" for number in range(len(versions))]
    recorders = [
        subprocess.Popen(map(str, [
            RECORD, "-o", path, "--via", "preload", "--sample", INTERVAL, "--label",
            f"version={version}", "--label", f"zone={number % 2}", "--", built("slow_leak"),
            300 + number % 3 * 50, 1000 * (version == "2.1")]), stderr=subprocess.DEVNULL)
        for number, (path, version) in enumerate(zip(paths, versions))]
    assert [recorder.wait() for recorder in recorders] == [0] * len(paths)
    own = [leaks(path) for path in paths]
    assert sum(report["growing_bytes_per_second"] > 0 for report in own) < len(paths) / 2

    report = merged(tmp_path)
    assert report["bytes"] == sum(part["bytes"] for part in own)
    growing = [finding for finding in report["findings"] if finding["trend"] == "growing"]
    assert [finding["name"] for finding in growing] == ["remember_request"]
    assert growing[0]["bytes_per_second"] == pytest.approx(64 * 100_000, rel=0.35)
    assert [(each["label"], each["value"]) for each in growing[0]["stands_out"]] == \
        [("version", "2.1")]
    assert findings(report)["load_table"]["trend"] == "stable"
    assert findings(report)["cache_insert"]["stands_out"] == []


def write_blocks(folder, number, blocks, seconds=100, origin="exec", rss=None, **header):
    """A block is (its time in seconds, its stack), and is never freed."""
    trace = host_trace(f"h{number}", **{"sample_interval": INTERVAL, **header})
    app = trace.process(100, origin=origin)
    readings = [(second, None) for second in range(seconds)] if rss else []
    for index, (time, stack) in enumerate(sorted([*blocks, *readings], key=lambda each: each[0])):
        if stack:
            app.alloc(int(time * SECOND), (index + 1) << 20, 100, stack)
        else:
            app.rss(time * SECOND, *[rss(time)] * 3)
    return trace.write(folder / f"{number}.reel", seconds * SECOND)


def trickle(number, count=3, seconds=100, stack="main;leak"):
    chance = random.Random(number)
    return [(chance.uniform(0, seconds), stack) for _ in range(count)]


def test_a_rate_is_the_sum_of_those_of_recordings_of_any_length(tmp_path):
    """Each leaks 0.03 samples a second. A cache in the same function does not hide that."""
    for number in range(50):
        seconds = [100, 200][number % 2]
        write_blocks(tmp_path, number, [*trickle(number, 3 * seconds // 100, seconds),
                                        *[(0, "main;start;leak")] * 40], seconds)
    [finding] = merged(tmp_path)["findings"]
    assert finding["bytes_per_second"] == pytest.approx(50 * 0.03 * INTERVAL, rel=0.1)
    assert sum(share["bytes_per_second"] or 0 for share in finding["shares"]) == \
        pytest.approx(finding["bytes_per_second"])


def test_blocks_that_are_not_samples_add_up_to_no_leak(tmp_path):
    for number in range(50):
        write_blocks(tmp_path, number, trickle(number), sample_interval=0)
    assert merged(tmp_path)["findings"][0]["trend"] == "unknown"


def test_one_step_in_each_process_is_no_leak(tmp_path):
    for number in range(50):
        write_blocks(tmp_path, number, [(2 * number + 1, "main;load")] * 3)
    assert "hardly twice in one recording" in merged(tmp_path)["findings"][0]["reason"]


@pytest.mark.parametrize("rss_rate, trend", [(0, "unknown"), (0.03 * INTERVAL, "growing")])
def test_after_an_attach_the_rss_must_bear_growth_out(tmp_path, rss_rate, trend):
    for number in range(50):
        write_blocks(tmp_path, number, trickle(number), origin="attached",
                     rss=lambda second: (50 << 20) + int(rss_rate * second))
    assert merged(tmp_path)["findings"][0]["trend"] == trend
    assert ("no recording shows it alone" in reel("leaks", "--merge", tmp_path).stdout) == \
        (trend == "growing")


def test_recordings_that_end_within_the_warm_up_show_no_leak(tmp_path):
    for number, seconds in enumerate([10] * 8 + [100] * 2):
        path = write_blocks(tmp_path, number, [(step / 5, "main;fill") for step in range(100)
                                               if step / 5 < seconds], seconds, sample_interval=0)
        assert leaks(path)["findings"][0]["trend"] == ("growing" if seconds == 10 else "stable")
    assert "levels off in longer ones" in merged(tmp_path)["findings"][0]["reason"]


def test_one_leaking_host_among_many_stands_out(tmp_path):
    for number in range(20):
        write_host(tmp_path, f"web-{number}", 1000 * (number == 7), leak="main;load_table",
                   labels={"zone": number % 2})
    assert merged(tmp_path, "--of", "growing", command="top")["total"] == 99_000 + 20 * 4000
    assert "growing only on web-7: in 1 of its 1 recording, and in none of the 19 others" in \
        reel("leaks", "--merge", tmp_path).stdout


@pytest.mark.parametrize("leaked, hosts, words", [
    ([0, 100], 12, "only with version=1: in 6 of its 6 recordings, and in none of the 6 others"),
    ([10, 200], 12, "mostly with version=1: on average 20 times as much in its 6 recordings as"),
    ([0, 100, 100], 18, "not with version=0: in none of its 6 recordings, and in 12 of the 12"),
    ([0, 100], 6, None),  # three of six is one chance in twenty
    ([100, 200], 12, None)])
def test_a_label_stands_out_only_beyond_chance(tmp_path, leaked, hosts, words):
    for number in range(hosts):
        write_host(tmp_path, f"h{number}", leaked[number % len(leaked)],
                   labels={"version": number % len(leaked), "zone": number * 2 // hosts})
    assert [len(finding["stands_out"]) for finding in merged(tmp_path)["findings"]] == \
        [bool(words), 0]
    assert (words or "") in reel("leaks", "--merge", tmp_path).stdout


def test_a_few_samples_on_each_host_of_one_version_make_it_stand_out(tmp_path):
    for number in range(16):
        samples = (7 if number > 11 else 1) * (number % 2)
        write_blocks(tmp_path, number, [(0, "main;table")] * samples,
                     sample_interval=4 << 20, labels={"version": number % 2})
    [standout] = merged(tmp_path)["findings"][0]["stands_out"]
    assert (standout["label"], standout["value"]) == ("version", "1")


def test_a_label_of_more_finely_sampled_hosts_does_not_stand_out(tmp_path):
    """All hold 40 KiB, which only the fine samples see."""
    for number in range(40):
        is_fine = number % 2
        write_blocks(tmp_path, number, [(0, "main;table")] * 10 * is_fine,
                     sample_interval=4096 if is_fine else 4 << 20, labels={"canary": is_fine})
    assert merged(tmp_path)["findings"][0]["stands_out"] == []
