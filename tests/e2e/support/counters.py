"""What the tests of recorded counters share: reading a report, and the costs of samples/counted."""
from support.harness import reel, reel_json

COUNTED = ["touch_pages", "nap_and_move", "recurse", "maybe_jump", "never_called"]
MILLISECOND = 1000000


def count(*functions, kind="user"):
    return [f"--count={kind}:{function}" for function in functions]


def by_name(trace):
    """The report's functions, without the kind and file in their names."""
    return {function["name"].split(":", 1)[1].split("/")[-1]: function
            for function in reel_json("counters", trace)["functions"]}


def calls(function):
    return function["calls"], function["unmatched"]


def assert_faults(function, median, total, most=None):
    """The kernel adds a few: one for its own page for probes, and some when it moves a page."""
    faults = function["counters"]["page-faults"]
    assert faults["p50"] == median or most and faults["calls"] < function["calls"], faults
    assert faults["max"] <= (most or median) + 2 and faults["total"] <= total + 5, faults
    assert faults["total"] >= total or faults["calls"] < function["calls"], faults


def recorder_warnings(done):
    """But for the one that an unreported context switch causes, which may come in any run."""
    return [line for line in done.stderr.splitlines()
            if "warning" in line and "some calls lack counters" not in line]


def all_calls_were_read(trace):
    """Not so on a kernel that leaves some context switches unreported, which a report must say."""
    read = all(counter["calls"] == function["calls"] for function in by_name(trace).values()
               for counter in function["counters"].values())
    report = reel("counters", trace)
    assert read or "some calls lack counters" in report.stdout + report.stderr
    return read


def assert_costs_of_counted(trace, cpus):
    found = by_name(trace)
    assert [calls(found[name]) for name in COUNTED] == \
        [(100, 0), (10, 0), (500, 0), (75, 25), (0, 0)]
    assert_faults(found["touch_pages"], 10, 1000)
    assert_faults(found["recurse"], 6, 1000, most=10)
    assert_faults(found["maybe_jump"], 1, 75)
    assert_faults(found["nap_and_move"], 7, 70)
    nap = found["nap_and_move"]["counters"]
    assert nap["wall-time"]["max"] - nap["task-clock"]["p50"] > 15 * MILLISECOND
    assert nap["task-clock"]["p50"] > 0 and nap["context-switches"]["p50"] >= 2
    assert nap["cpu-migrations"]["mean"] == (cpus > 1)
    assert all_calls_were_read(trace) or \
        found["touch_pages"]["counters"]["page-faults"]["calls"] > 50
    assert found["never_called"]["counters"] == {}
