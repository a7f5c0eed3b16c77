"""The totals of --cpu against the kernel's own accounting."""
import re

import pytest

from support.harness import record, reel, reel_json
from support.needs import needs_root
from support.reports import OWN_NAMES, replay
from support.targets import built

pytestmark = needs_root

WAITS = built("waits")


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.reel"


def check_total(trace, expected):
    """The margin holds 19 times in 20, and twice the margin all but always."""
    report = reel_json("top", trace, OWN_NAMES)
    assert abs(report["total"] - expected) <= 2 * report["margin"] < 0.7 * expected
    return report


def test_threads_shorter_than_a_period(trace):
    result = record(trace, "--cpu-event", "cpu-clock", "--", WAITS, "short", 500)
    report = check_total(trace, int(result.stdout))
    assert report["functions"][0]["function"] == "compute"


def test_processes_shorter_than_a_period(trace):
    result = record(trace, "--cpu-event", "cpu-clock", "--cpu=299", "--", "bash", "-c",
                    "for ((i = 0; i < 1000; i++)); do /bin/true; done; times")
    check_total(trace, 1e9 * sum(map(float, re.findall(r"0m([\d.]+)s", result.stdout))))


@pytest.mark.parametrize("period", [1, 50])
def test_a_fixed_period_counts_page_faults(trace, period):
    result = record(trace, "--cpu-event", "page-faults", "--cpu-period", period, "--", WAITS,
                    "faults", 20000)
    report = reel_json("top", trace, OWN_NAMES)
    assert report["total"] == pytest.approx(int(result.stdout), rel=0.01)
    assert report["functions"][0]["self"] == pytest.approx(20000, abs=period)
    assert (report["margin"] > 0) == (period > 1) and "warning" not in result.stderr
    assert {event["period"] for event in replay(trace, "--event", "cpu_sample")} == {period}
    assert f"page-faults, a sample every {period})" in reel("info", trace).stdout


def test_a_total_that_the_samples_miss_is_warned_of(trace):
    result = record(trace, "--cpu-event", "page-faults", "--cpu-period", 15000, "--", WAITS,
                    "faults", 20000)
    [warning] = [text for text in reel_json("top", trace)["warnings"] if "kernel counted" in text]
    assert warning in result.stderr and "15,000 page-faults" in warning
    counted = int(re.search(r"counted ([\d,]+)", warning)[1].replace(",", ""))
    assert counted == pytest.approx(int(result.stdout), rel=0.01)


@pytest.mark.parametrize("arguments, message", [
    (["--cpu-period", "5"], "--cpu-event"),
    (["--cpu-period", "0", "--cpu-event", "faults"], "--cpu-period"),
    (["--cpu=99", "--cpu-period", "5", "--cpu-event", "faults"], "choose one"),
    (["--cpu-period", "5", "--cpu-event", "cpu-clock"], "in nanoseconds, and at least 10000"),
])
def test_bad_periods_are_refused(trace, arguments, message):
    result = record(trace, *arguments, "true", status=125)
    assert message in result.stderr and result.stderr.count("\n") == 1
