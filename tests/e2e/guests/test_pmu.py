"""Hardware counters, on the PMU that QEMU emulates for arm64. It has seven of them.

There an instruction takes exactly four cycles.
"""
import pytest
from pytest import approx

import guest
from support.counters import by_name, calls, count
from support.cross_build import recorder_and
from support.harness import reel, reel_json
from support.kernel import samples, under
from support.needs import IS_THOROUGH

GUESTS = ["arm64-6.1", "arm64-6.12", "arm64-5.10"] if IS_THOROUGH else ["arm64-6.1"]

# The instructions in a call of each function of known_length, and in a round of both.
LENGTHS = {"one_part": 5000000, "three_parts": 15000000}
ROUND = sum(LENGTHS.values())
PERIOD = 700001

# What each counts for an instruction. r8 and r11 are the architecture's numbers for the two events.
CROWD = {"instructions:u": 1, "cycles:u": 4, "r8:u": 1, "r11:u": 4, "r0008:u": 1, "r0011:u": 4,
         "r008:u": 1, "r011:u": 4, "r08:u": 1}

SCRIPT = f"""
set -e
record() {{ name=$1; shift; reel-record -o /out/$name.reel "$@" 2>/out/$name.messages; }}
# QEMU counts the instructions of all CPUs together.
echo 0 >/sys/devices/system/cpu/cpu1/online
record calls {" ".join(count(*LENGTHS))} --counters instructions:u,cycles:u,branch-misses -- \
    known_length 2 rival
record crowded-calls {" ".join(count(*LENGTHS))} --counters {",".join(CROWD)} -- known_length 3
record crowded-totals --counters {",".join(CROWD)} -- known_length 10
record samples --cpu-event cycles --cpu-period {PERIOD} -- known_length 3
record absent --cpu-event branch-misses -- true || echo $? >/out/absent.status
"""


@pytest.fixture(scope="module", params=GUESTS)
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    result = guest.run(request.param, SCRIPT, recorder_and("known_length"), folder, status=None,
                       timeout=600)
    assert result.returncode == 0, [path.read_text() for path in folder.glob("*.messages")]
    return folder


def test_calls_have_their_own_instructions_while_another_thread_takes_turns(out):
    found = by_name(out / "calls.reel")
    for name in LENGTHS:
        function = found[name]
        assert calls(function) == (2, 0)
        instructions, cycles = (function["counters"][key] for key in ("instructions:u", "cycles:u"))
        assert LENGTHS[name] <= instructions["mean"] <= instructions["max"] <= LENGTHS[name] + 4
        assert cycles["total"] == 4 * instructions["total"]
        assert function["counters"]["wall-time"]["mean"] > 1.5 * cycles["mean"]


def test_the_total_has_all_threads(out):
    report = reel_json("counters", out / "calls.reel")
    assert report["target"]["counters"]["instructions:u"]["total"] == approx(4 * ROUND, rel=0.01)
    assert not report["estimated"]


def test_calls_with_more_counters_than_the_pmu_has(out):
    found = by_name(out / "crowded-calls.reel")
    for name, length in LENGTHS.items():
        counters = found[name]["counters"]
        assert min(counters[key]["running_share"] for key in CROWD) < 0.9
        for key, share in CROWD.items():
            for figure in (counters[key]["total"] / 3, counters[key]["p50"], counters[key]["max"]):
                assert figure == approx(share * length, rel=0.01), (name, key)


def test_totals_that_get_no_turn_are_absent(out):
    """The counters for the calls come first in the PMU."""
    report = reel_json("counters", out / "crowded-calls.reel")
    assert set(report["target"]["counters"]) == {"wall-time"}
    assert "cycles:u never got its turn on the CPU in the target" in str(report["warnings"])


def test_totals_with_more_counters_than_the_pmu_has(out):
    """Scaling takes the rate to be even, so the run must be long beside the program's start."""
    report = reel_json("counters", out / "crowded-totals.reel")
    assert report["estimated"]
    for key, share in CROWD.items():
        figures = report["target"]["counters"][key]
        assert figures["total"] == approx(share * 10 * ROUND, rel=0.01), key
        assert figures["running_share"] < 0.95


def test_samples_of_cycles_show_the_known_split(out):
    assert reel_json("info", out / "samples.reel")["cpu_event"] == "cycles"
    stacks = samples(out / "samples.reel")
    for name, length in LENGTHS.items():
        assert under(stacks, "known_length", "main", name).total() == \
            approx(3 * 4 * length / PERIOD, rel=0.03, abs=3)


def test_events_that_the_pmu_lacks_are_absent(out):
    report = reel_json("counters", out / "calls.reel")
    assert report["unavailable"] == ["branch-misses"]
    assert not any("branch-misses" in subject["counters"]
                   for subject in (report["target"], *report["functions"]))
    assert "branch-misses was not available" in reel("counters", out / "calls.reel").stdout
    assert (out / "absent.status").read_text() == "125\n"
    assert "it has no such counter" in (out / "absent.messages").read_text()
